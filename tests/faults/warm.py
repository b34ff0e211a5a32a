"""Imported once by the server that test processes fork from, so that they start in milliseconds."""

import tempfile

import sparsesweep.pipeline.api
import sparsesweep.pipeline.cluster.existing
import sparsesweep.pipeline.cluster.processes
import sparsesweep.pipeline.execution.remote
import sparsesweep.workflows.cli.main  # noqa: F401
from faults.bench import SCRIPTED, Bench
from sparsesweep.pipeline import run

with tempfile.TemporaryDirectory() as folder:
    bench = Bench(folder)
    run(bench.write_spec(solvers=["omp", SCRIPTED]), bench.store, workers=1, progress=False)
