"""Every batch system's commands, played by shell scripts. No worker starts."""

import contextlib
import os
import sys
import warnings

import dask.config
import pytest
from faults.children import wait_until

from sparsesweep.common.errors import InputError
from sparsesweep.pipeline import run
from sparsesweep.pipeline.cluster import slurm, supervisor
from sparsesweep.pipeline.cluster.connect import connect

#: Each system's commands to submit and to cancel, and what its profile must have.
SYSTEMS = {
    "slurm": ("sbatch", "scancel", {}),
    "pbs": ("qsub", "qdel", {}),
    "sge": ("qsub", "qdel", {}),
    "moab": ("msub", "canceljob", {}),
    "lsf": ("bsub", "bkill", {"lsf_units": "mb"}),
    "oar": ("oarsub", "oardel", {"memory_per_core_property_name": "not_applicable"}),
    "htcondor": ("condor_submit", "condor_rm", {"disk": "1GB"}),
}


class Site:
    def __init__(self, bench):
        self.bench, self.folder = bench, bench.folder

    def command(self, name, script=""):
        """Put a command on the PATH. It logs its arguments."""
        (draft := self.folder / "bin/draft").write_text(
            f'#!/bin/bash\ncd {self.folder}\necho "$*" >> {name}.calls\n{script}\n'
        )
        draft.chmod(0o755)
        draft.replace(draft.with_name(name))

    def calls(self, name):
        file = self.folder / f"{name}.calls"
        return file.read_text().splitlines() if file.exists() else []

    def connect(self, kind, submit, **changes):
        submit_command, cancel_command, needed = SYSTEMS[kind]
        self.command(submit_command, submit)
        self.command(cancel_command, "env > cancel.env")
        self.bench.write_profile(
            **{"kind": kind, "cores": 1, "memory": "1GB"} | needed | changes,
            scheduler_options={"host": "127.0.0.1"},
            shared_temp_directory=str(self.folder),
        )
        return connect("test", self.folder / "cluster.yaml")

    def refusal(self, *arguments, **changes):
        with (
            pytest.raises(InputError, match="no worker could be started") as raised,
            self.connect(*arguments, **changes) as client,
        ):
            run(self.bench.spec, self.bench.store, client=client, progress=False)
        return str(raised.value)


@pytest.fixture
def site(bench, monkeypatch):
    (bench.folder / "bin").mkdir()
    monkeypatch.setenv("PATH", str(bench.folder / "bin"), prepend=os.pathsep)
    monkeypatch.setattr(supervisor, "TICK", 0.01)
    monkeypatch.setattr(supervisor, "ATTEMPTS", (1, 1))
    monkeypatch.setattr(slurm, "POLL_SECONDS", (0.02, 0.02))
    site = Site(bench)
    site.command("squeue", "exit 1")
    return site


@pytest.mark.parametrize("kind", SYSTEMS)
def test_a_refusal_is_shown(site, kind):
    stream = 1 if kind == "oar" else 2
    refusal = site.refusal(kind, f"echo 'gpu: No such queue.' >&{stream}; exit 255")
    assert refusal.endswith(f"{SYSTEMS[kind][0]} failed: gpu: No such queue.")


#: Each runs the job, and writes its log where that system would. PBS does so after the job's end.
_PBS = (
    'out=$(bash "$1" 2>&1); (sleep 0.3; echo "$out" > logs/71.head.ER) &>/dev/null & echo 71.head'
)
_RUNNING = {
    "pbs": _PBS,
    "moab": _PBS,
    "sge": 'bash "$1" 2> logs/dask-worker.e71; echo 71',
    "lsf": "cat > job; bash job 2> $(sed -n 's/%J/71/; s/#BSUB -e //p' job); echo 'Job <71> is in'",
    "oar": 'while [ $# -gt 1 ]; do [ "$1" = -E ] && log=${2/\\%jobid\\%/71}; shift; done\n'
    'bash -c "$1" 2> "$log"; echo OAR_JOB_ID=71',
}


@pytest.mark.parametrize("kind", _RUNNING)
def test_the_first_fault_in_a_log_is_shown(site, kind):
    prologue = ["modul load python", "seq 20 >&2"]
    changes = {"python": "/nowhere/python", "log_directory": str(site.folder / "logs")}
    refusal = site.refusal(kind, _RUNNING[kind], job_script_prologue=prologue, **changes)
    assert "modul: command not found" in refusal
    assert "/nowhere/python: No such file" in refusal


def test_a_fault_inside_dask_is_shown(site):
    spoil = "for file in .sparsesweep-*/tls_worker_key; do echo spoilt > $file; done"
    changes = {"python": sys.executable, "log_directory": str(site.folder / "logs")}
    assert "SSLError" in site.refusal("sge", f"{spoil}\n{_RUNNING['sge']}", **changes)


def test_a_job_that_leaves_no_log_points_to_the_shared_folder(site):
    site.command("squeue")
    assert f"cannot write in {site.folder}" in site.refusal("slurm", "echo 71")


@pytest.mark.parametrize(
    ("config", "profile"),
    [
        ({"env-extra": ["module load mine"], "extra": ["--lifetime", "1h"]}, {}),
        ({}, {"env_extra": ["module load mine"], "extra": ["--lifetime", "1h"]}),
        (
            {"job-script-prologue": ["module load mine"], "env-extra": ["ignored"]},
            {"worker_extra_args": ["--lifetime", "1h"], "job_script_prologue": None},
        ),
    ],
)
def test_dask_jobqueues_own_configuration_is_honoured(site, config, profile):
    with contextlib.ExitStack() as stack:
        stack.enter_context(warnings.catch_warnings(action="ignore", category=FutureWarning))
        stack.enter_context(dask.config.set({f"jobqueue.pbs.{k}": v for k, v in config.items()}))
        with site.connect("pbs", 'cp "$1" job; echo 71', **profile):
            wait_until(lambda: site.calls("qsub"))
    script = (site.folder / "job").read_text()
    assert "\nmodule load mine\n" in script
    assert "--lifetime 1h" in script
    assert "ignored" not in script


@pytest.mark.parametrize(
    ("row", "shown"),
    [
        ("PENDING|long,short|PartitionTimeLimit", "PartitionTimeLimit"),
        ("PENDING|long|PartitionNodeLimit", "PartitionNodeLimit"),
        ("PENDING|long|InvalidAccount", "InvalidAccount"),
        ("PENDING|long|ReqNodeNotAvail, UnavailableNodes:n1", "UnavailableNodes:n1"),
    ],
)
def test_a_job_that_slurm_may_yet_start_waits(site, capsys, row, shown):
    site.command("squeue", f"echo '71|{row}'")
    with site.connect("slurm", "echo Submitted batch job 71"):
        wait_until(lambda: len(site.calls("squeue")) > 3)
        assert site.calls("scancel") == []
    (line,) = capsys.readouterr().err.splitlines()
    assert line.startswith("job 71 waits in the queue: ")
    assert line.endswith(shown)


@pytest.mark.parametrize(
    "listing", ["echo '71|SUSPENDED|long|None'", "echo '71|PENDING|long|None'"]
)
def test_a_job_that_has_started_may_be_suspended_or_requeued(site, monkeypatch, listing):
    monkeypatch.setattr(supervisor, "WORKER_TIMEOUT", 0.001)
    site.command("squeue", listing)
    with site.connect("slurm", 'grep ^touch "$1" | bash; echo 71'):
        wait_until(lambda: len(site.calls("squeue")) > 3 or site.calls("scancel"))
        assert list(site.folder.glob(".sparsesweep-*/job0.started"))
        assert site.calls("scancel") == []


@pytest.mark.parametrize("reply", ["Submitted batch job 71 on cluster far", "71;far"])
def test_a_job_on_another_cluster_is_sought_and_cancelled_there(site, monkeypatch, reply):
    monkeypatch.setenv("SLURM_CLUSTERS", "near,far")
    site.command(
        "squeue", "[ $1 != --clusters=far ] || printf 'CLUSTER: far\\n71|PENDING|a|None\\n'"
    )
    with site.connect("slurm", f"echo '{reply}'"):
        wait_until(lambda: len(site.calls("squeue")) > 3 or site.calls("scancel"))
        assert site.calls("scancel") == []
    assert site.calls("scancel") == ["--clusters=far --quiet 71"]
    assert "SLURM_CLUSTERS" not in (site.folder / "cancel.env").read_text()


def test_one_call_of_squeue_serves_every_job_and_a_failed_one_ends_none(site, monkeypatch):
    monkeypatch.setattr(slurm, "POLL_SECONDS", (0.1, 3600))
    monkeypatch.setattr(slurm, "time", clock := type("Clock", (), {"monotonic": lambda: 0}))
    with site.connect("slurm", "echo $$", scale={"jobs": 10}) as client:
        wait_until(lambda: len(site.calls("sbatch")) == 10)
        clock.monotonic = lambda: 1
        wait_until(lambda: site.calls("squeue"))
        for _ in range(50):  # the supervisor runs on the loop that answers these
            client.nthreads()
        assert (len(site.calls("squeue")), site.calls("scancel")) == (1, [])
    assert len(site.calls("scancel")) == 10
