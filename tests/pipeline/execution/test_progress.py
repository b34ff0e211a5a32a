"""The time left, by a scripted clock."""

import time
from types import SimpleNamespace

import pytest

from sparsesweep.pipeline.execution import progress
from sparsesweep.pipeline.execution.block import Names, Report


@pytest.fixture
def line_after(monkeypatch, capsys):
    """The log's line at `now`, once blocks of (end, seconds, solver) have each done 100 trials."""

    def run(blocks, now):
        clock = SimpleNamespace(monotonic=lambda: 0.0, strftime=time.strftime)
        monkeypatch.setattr(progress, "time", clock)
        shown = progress.Progress(Names("store", None, []), shown=True)
        shown.tally.planned = 100 * len(blocks) + 1000
        for end, seconds, solver in blocks:
            clock.monotonic = lambda end=end: end
            shown.add(Report(done=100, computing={solver: seconds}, working=seconds))
        clock.monotonic = lambda: now
        shown.show(workers=2)
        return capsys.readouterr().err

    return run


FIRST = [(30, 30, "omp"), (30.1, 30.1, "omp")]
STEADY = [(31, 1, "omp"), (31, 0.9, "omp")]


def test_blocks_that_waited_for_the_compiler_give_no_estimate(line_after):
    assert "200/1,200 trials, 2 workers" in line_after(FIRST, 30.2)


def test_the_estimate_comes_from_the_blocks_after_those(line_after):
    assert "200/s, 5.0 s left" in line_after(FIRST + STEADY, 31)


def test_it_stands_while_another_solver_is_compiled_and_is_then_measured_anew(line_after):
    assert "200/s, 5.0 s left" in line_after(FIRST + STEADY, 50)
    later = [(51, 20, "iht"), (51.1, 20, "iht"), (53, 2, "iht"), (53, 1.9, "omp")]
    assert "100/s, 10.0 s left" in line_after(FIRST + STEADY + later, 53)
