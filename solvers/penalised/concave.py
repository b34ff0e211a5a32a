"""SCAD, MCP and the log-sum penalty: three shapes of penalty on one path loop."""

from typing import Annotated

from pydantic import Field

from sparsesweep.common.arrays import Ints
from sparsesweep.solvers.api import solver
from sparsesweep.solvers.penalised.continuation import Rule, concave_path, continuation_cost
from sparsesweep.solvers.penalised.penalties import LOG_SUM, MCP, SCAD, Penalty
from sparsesweep.solvers.problem import Batch
from sparsesweep.solvers.results import Path

Ratio = Annotated[float, Field(ge=0.1, le=0.999)]
Tolerance = Annotated[float, Field(ge=1e-14, le=1e-2)]
Sweeps = Annotated[int, Field(ge=1, le=10**9)]


@solver(cost=continuation_cost)
def mcp(
    batch: Batch,
    levels: Ints,
    *,
    gamma: Annotated[float, Field(gt=1, le=1e12)] = 3.0,
    ratio: Ratio = 0.95,
    tol: Tolerance = 1e-8,
    max_iter: Sweeps = 100_000,
    normalize: bool = True,
) -> Path:
    """The minimax concave penalty: ½‖y − Ax‖² + Σp(|xⱼ|), where p′(x) = max(λ − x/γ, 0).

    Coefficients above γλ are not shrunk, so it has less bias than `lasso`, and usually finds the
    true support from fewer rows. The objective is not convex. Each point of the path is a
    stationary point, not always the global minimum, reached by descent from the point before with
    the most correlated column entering first. Each step sets λ to `ratio` times the largest
    correlation with the residual, and the path ends at λ = 0 in a least-squares fit.

    Level s is the last point before the support first exceeds s, and `penalty` is its λ. A step
    that goes from under s columns to over s is halved, up to 12 times, to find a point with s.
    Columns that tie, or a jump in the path, can still leave fewer. An end with fewer than s is
    ``exhausted``. `iterations` counts steps of λ. One run gives every level, in O(sd) memory and
    O(sd + s³) time for each step and each column that enters.

    Options:
        gamma: above 1. Near 1 it acts as hard thresholding, and when large as the lasso.
        ratio: the factor by which λ falls.
        tol: how closely, as a share of λ, each point meets the conditions for stationarity.
        max_iter: sweeps of coordinate descent at one λ. If they run out, the levels left get the
            point before, as ``max_iter``.
        normalize: if false, column j as given has the penalty p(‖aⱼ‖²|xⱼ|)/‖aⱼ‖². It enters when
            |aⱼᵀr| passes λ, and γ keeps its meaning at any scale of A.
    """
    return concave_path(batch, levels, Rule(Penalty(MCP, gamma), ratio, tol, max_iter), normalize)


@solver(cost=continuation_cost)
def scad(
    batch: Batch,
    levels: Ints,
    *,
    gamma: Annotated[float, Field(gt=2, le=1e12)] = 3.7,
    ratio: Ratio = 0.95,
    tol: Tolerance = 1e-8,
    max_iter: Sweeps = 100_000,
    normalize: bool = True,
) -> Path:
    """The smoothly clipped absolute deviation: p′(x) = min(λ, max(γλ − x, 0)/(γ − 1)).

    It shrinks coefficients under λ as the lasso does, and those above γλ not at all, so it lies
    between `lasso` and `mcp`. Its path, levels, cost and other options are those of `mcp`.

    Options:
        gamma: above 2. When large it acts as the lasso.
    """
    return concave_path(batch, levels, Rule(Penalty(SCAD, gamma), ratio, tol, max_iter), normalize)


@solver(cost=continuation_cost)
def log_sum(
    batch: Batch,
    levels: Ints,
    *,
    gamma: Annotated[float, Field(gt=1, le=1e12)] = 1.5,
    ratio: Ratio = 0.95,
    tol: Tolerance = 1e-8,
    max_iter: Sweeps = 100_000,
    normalize: bool = True,
) -> Path:
    """The log-sum penalty, which reweighted ℓ₁ minimises: p(x) = λε·log(1 + x/ε), with ε = γλ.

    Tying ε to λ frees the penalty from the scale of y. Large coefficients are shrunk by about
    γλ²/|x|: little, but unlike `mcp` never by nothing. Its path, levels, cost and other options
    are those of `mcp`.

    Options:
        gamma: above 1. The smaller, the more concave; when large it acts as the lasso.
    """
    rule = Rule(Penalty(LOG_SUM, gamma), ratio, tol, max_iter)
    return concave_path(batch, levels, rule, normalize)
