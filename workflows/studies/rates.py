"""OMP's prediction error, and the rates that are said to bound it. Constants are left out."""

import numpy as np
import xarray as xr

from sparsesweep.pipeline import summarize
from sparsesweep.pipeline.analysis import theory
from sparsesweep.workflows.studies.study import Sweeps


def _errors(ds: xr.Dataset) -> xr.Dataset:
    """The summary, with the fast rate σ² s* log(d) / n as `fast`."""
    return summarize(ds, "prediction_error").assign(
        fast=ds.sigma2 * ds.s_star * np.log(ds.d) / ds.n
    )


def _at_best_level(errors: xr.Dataset) -> xr.Dataset:
    # The bounds hold at a level that also hides a constant, so they are read at the best one.
    return errors.sel(s=errors["mean"].idxmin("s"))


def _with_rates(errors: xr.Dataset, s: xr.DataArray) -> xr.Dataset:
    """Add κ̃ of M(ε) at level s + s*, and the rates in it."""
    sizes = {"d": errors.d.item(), "s_star": errors.s_star.item()}
    tilde, kappa = (
        xr.apply_ufunc(function, errors.epsilon, s + errors.s_star, kwargs=sizes)
        for function in (theory.kappa_tilde, theory.kappa)
    )
    linear = errors.fast * tilde * np.log(kappa)
    return errors.assign(
        kappa=tilde, lower=errors.fast * tilde, linear=linear, square=linear * tilde
    )


def across_designs(sweeps: Sweeps) -> xr.Dataset:
    """Along ε, ordered by κ̃."""
    errors = _at_best_level(_errors(sweeps["hard_design"].ds.squeeze("solver").sel(sigma2=1)))
    return _with_rates(errors, errors.s).sortby("kappa")


def along_path(sweeps: Sweeps) -> xr.Dataset:
    """Along s, in the setting of the noisy lower bound."""
    errors = _errors(sweeps["lower_bound"].ds.squeeze("solver").sel(sigma2=1))
    return _with_rates(errors, errors.s)


def across_ensembles(sweeps: Sweeps) -> xr.Dataset:
    """Along κ(Σ)."""
    errors = _at_best_level(_errors(sweeps["ensemble"].ds.squeeze("solver")))
    linear = errors.fast * errors.condition * np.log(errors.condition)
    return errors.assign(kappa=errors.condition, linear=linear, square=linear * errors.condition)


def at_true_size(sweeps: Sweeps) -> xr.Dataset:
    """`best_subset` and OMP at s = s*, ordered by κ̃."""
    errors = _errors(sweeps["best_subset"].ds)
    return _with_rates(errors, errors.s_star).sortby("kappa")
