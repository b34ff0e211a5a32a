"""The pure function from an experiment, a grid point, seeds and a solver to arrays of metrics."""

from sparsesweep.pipeline.trial.experiment import Experiment
from sparsesweep.pipeline.trial.run import draw_problem, run_trials

__all__ = ["Experiment", "draw_problem", "run_trials"]
