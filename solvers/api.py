"""A solver, and the registry of them. One function serves sweeps and direct calls alike."""

import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence, Set
from functools import cached_property, update_wrapper, wraps
from typing import TYPE_CHECKING, Annotated, Any

import numpy as np
from numpy.typing import ArrayLike
from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    NonNegativeInt,
    PositiveInt,
    ValidationError,
    create_model,
)
from pydantic_core import PydanticCustomError

from sparsesweep import solvers
from sparsesweep.common.arrays import Floats, Ints, read_only
from sparsesweep.common.errors import InputError as InputError
from sparsesweep.common.errors import unknown
from sparsesweep.solvers.direct import solve_directly
from sparsesweep.solvers.losses import LossOption
from sparsesweep.solvers.problem import Batch, Recovery
from sparsesweep.solvers.results import Fit, Outcome, Path
from sparsesweep.solvers.support import mark_diverged

if TYPE_CHECKING:
    from sparsesweep.solvers.general import Estimate, Problem

#: (n, d, levels, options with their defaults) -> rough seconds a problem, on a reused matrix.
#: It sizes chunks, and may raise `InputError` to refuse a size before any work starts.
Cost = Callable[[int, int, Ints, Mapping[str, Any]], float]


def _listed(given: Any) -> Any:
    if isinstance(given, str) or not np.iterable(given):
        raise PydanticCustomError(
            "indices", "it must list columns, as [0, 3] does, or [[0, 3]] among a spec's solvers"
        )
    items = tuple(given)
    # Read as numbers, a mask would name columns 0 and 1.
    if any(isinstance(item, bool | np.bool_) for item in items):
        raise PydanticCustomError("indices", "it must list column numbers, not a mask")
    return items


#: The type of an option that lists columns.
Indices = Annotated[tuple[NonNegativeInt, ...], BeforeValidator(_listed)]


#: What a solver may support beyond one real dense problem and the squared loss, in words.
CAPABILITIES = {
    "complex": "complex numbers",
    "joint": "snapshots with one support (joint)",
    "block": "blocks",
    "nonnegative": "nonnegative",
    "operator": "sparse matrices and operators",
    "logistic": "any loss but the squared",
}
#: (the capabilities asked for, options) -> why a solver cannot do that, or None.
Refusal = Callable[[Set[str], Mapping[str, Any]], str | None]
_INSTEAD = {"joint": "set joint: false, or ", "block": "set block: 1, or "}


def _option(name: str, kind: Any, default: Any) -> inspect.Parameter:
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=kind)


#: The options that describe the problem, by the capability that each asks for.
_PROBLEM_OPTIONS = {
    "block": _option("block", PositiveInt, 1),
    "joint": _option("joint", bool, False),
    "nonnegative": _option("nonnegative", bool, False),
    "logistic": _option("loss", LossOption, "squared"),
}
_ASKED_BY = [(asks, option.name, option.default) for asks, option in _PROBLEM_OPTIONS.items()]


def _keywords(function: Callable[..., Any]) -> dict[str, inspect.Parameter]:
    return dict(list(inspect.signature(function).parameters.items())[2:])


class Solver[**P]:
    """An algorithm in its general form, its fast path for real dense problems, or both.

    The general form is described in general.py. A fast path is
    ``solve(batch, levels, *, options) -> Path``. Levels ascend within 0..d. The options are read,
    with their types and bounds, from the signature of the function that is wrapped.

    Args:
        cost: See `Cost`.
        general: The function is the general form.
        supports: Keys of `CAPABILITIES`. They bring the options `nonnegative` and `loss`.
        refuse: Rules out some of what `supports` allows.
        revision: Raised whenever the estimates change, so that stores can tell old results.
        needs_rows: It is never given a problem rotated into its column space.
        needs_level: Its estimate depends on s. Otherwise it is asked only for level d.
        needs_support: A sweep gives it the true support, as the option `support`.
        multi_output: A direct call's 2-D y is one problem.
        together: An option whose values share most of the work, in a solver with no general form.
            A sweep may give it as a tuple, and the path then has each problem once for each value.
        lockstep: Its general form takes a batch's problems through each product together. That is
            faster, but a problem's rounding then depends on the others.
        may_diverge: Its fits are checked against x = 0. Those of an exact method need not be.
    """

    def __init__(
        self,
        function: Callable[..., Any],
        cost: Cost,
        *,
        general: bool = False,
        supports: Iterable[str] = (),
        refuse: Refusal | None = None,
        revision: int = 1,
        needs_rows: bool = False,
        needs_level: bool = True,
        needs_support: bool = False,
        multi_output: bool = False,
        together: str | None = None,
        lockstep: bool = False,
        may_diverge: bool = True,
    ) -> None:
        update_wrapper(self, function)
        self.name: str = function.__name__
        self.general = function if general else None
        self._cost, self._refuse = cost, refuse
        self.supports = frozenset(supports)
        self.revision = revision
        self.needs_rows = needs_rows
        self.needs_level = needs_level
        self.needs_support = needs_support
        self.multi_output = multi_output
        self.together = together
        self.lockstep = lockstep
        self.may_diverge = may_diverge
        self._own = [option for option in _keywords(function).values() if option.name != "until"]
        shared = [_option("normalize", bool, True)] * general + [
            option
            for asks, option in _PROBLEM_OPTIONS.items()
            if asks in self.supports or asks in _INSTEAD
        ]
        self._parameters = list({option.name: option for option in shared + self._own}.values())
        self.defaults = {option.name: option.default for option in self._parameters}
        given = [inspect.Parameter(name, inspect.Parameter.POSITIONAL_OR_KEYWORD) for name in "Ays"]
        if not needs_level:
            given[2] = given[2].replace(default=None)
        self.__signature__ = inspect.Signature(given + self._parameters, return_annotation=Fit)
        self._fast: Callable[..., Path] | None = None
        self.fast_snapshots = False
        if not general:
            self.fast_path(function)

    def fast_path[F: Callable[..., Path]](self, solve: F, *, snapshots: bool = False) -> F:
        """Decorate the fast path. It serves while each option that it lacks is at its default.

        With `snapshots`, it heeds those of a `Batch`, so it serves joint problems too.
        """
        self.fast_snapshots = snapshots or self.multi_output
        self._fast, keywords = solve, _keywords(solve)
        self._takes_rule = "until" in keywords
        self._fast_defaults = {k: v for k, v in self.defaults.items() if k in keywords}
        self._fixed = {k: v for k, v in self.defaults.items() if k not in (*keywords, "joint")}
        return solve

    def is_fast(self, options: Mapping[str, Any]) -> bool:
        """Whether the fast path serves separate real dense problems with these options."""
        return self._fast is not None and self._fixed.items() <= {**self._fixed, **options}.items()

    def estimates(
        self, problem: Problem, levels: Ints, options: Mapping[str, Any]
    ) -> Iterable[Estimate]:
        """Run the general form, with checked options."""
        assert self.general is not None
        own = {option.name: options[option.name] for option in self._own}
        found: Iterable[Estimate] = self.general(problem, levels, **own)
        return found

    def cost(self, n: int, d: int, levels: Ints, options: Mapping[str, Any]) -> float:
        """Rough seconds for a dense problem. It refuses sizes that the options do not fit."""
        if d % options.get("block", 1):
            raise InputError(f"block is {options['block']}, which does not divide the {d} columns")
        return self._cost(n, d, levels, options)

    def refusal(self, traits: Set[str], options: Mapping[str, Any]) -> str | None:
        """Why it cannot take these checked options, on a "complex" or "operator" problem."""
        asked = set(traits)
        for asks, name, default in _ASKED_BY:
            if options.get(name, default) != default:
                asked.add(asks)
        if lacking := asked - self.supports:
            return self._unsupported(min(lacking), asked)
        if "complex" in asked and (real := asked & {"nonnegative", "logistic"}):
            return f"{self.name}: {CAPABILITIES[min(real)]} is for real problems, not complex ones"
        return self._refuse(asked, options) if self._refuse else None

    def _unsupported(self, lacking: str, asked: Set[str]) -> str:
        able = [name for name in solver_names() if asked <= find_solver(name).supports]
        advice = f"{_INSTEAD.get(lacking, '')}use {', '.join(able) or 'a solver of your own'}"
        return f"{self.name} does not support {CAPABILITIES[lacking]}; {advice}"

    def __call__(self, A: Any, y: ArrayLike, s: int | None = None, *_: Any, **options: Any) -> Fit:
        if _:
            raise TypeError(f"{self.name} takes its options by keyword")
        return self.path(A, y, None if s is None else [s], **options)[0]

    def path(
        self,
        A: Any,
        y: ArrayLike,
        levels: Sequence[int] | None = None,
        *,
        column_norms: ArrayLike | None = None,
        **options: Any,
    ) -> list[Fit]:
        """One fit for each of `levels`, in the order given."""
        return solve_directly(self, A, y, levels, column_norms, self.checked(options))

    def solve(self, batch: Batch, levels: Ints, **options: Any) -> Path:
        """The estimates for each problem and level. One worse than x = 0 ends as diverged."""
        if not self.is_fast(options):
            from sparsesweep.solvers.general import general_path

            options = self.defaults | options
            if reason := self.refusal(set(), options):
                raise InputError(reason)
            return general_path(self, batch, levels, options)
        path = self._solve(batch, levels, options)
        if self.may_diverge:
            mark_diverged(batch, path)
        return path

    def _solve(self, batch: Batch, levels: Ints, options: Mapping[str, Any], **rule: Any) -> Path:
        assert self._fast is not None
        own = {name: options.get(name, default) for name, default in self._fast_defaults.items()}
        return self._fast(batch, levels, **own, **rule)

    def solve_until_recovery(
        self, support: Ints, batch: Batch, levels: Ints, **options: Any
    ) -> Path:
        """A path that is good only for its supports, up to the first that holds `support`."""
        if self.is_fast(options) and self._takes_rule:
            wanted = np.zeros(batch.corr.shape, np.bool_)
            wanted[np.arange(len(wanted))[:, None], support] = True
            path = self._solve(batch, levels, options, until=Recovery(wanted))
            # It may have stopped at an estimate that turns out to have diverged.
            if not (self.may_diverge and mark_diverged(batch, path)):
                return path
        return self.solve(batch, levels, **options)

    def checked(self, options: Mapping[str, Any]) -> dict[str, Any]:
        """`options`, validated, with the defaults filled in."""
        if not options:
            return self.defaults.copy()
        for key in options.keys() - self.defaults.keys():
            for asks, name, _ in _ASKED_BY:
                if key == name:
                    raise InputError(self._unsupported(asks, {asks}))
            raise InputError(f"{self.name}: {unknown('option', key, self.defaults)}")
        try:
            return dict(self._model(**options))
        except ValidationError as error:
            key = str(error.errors()[0]["loc"][0])
            reasons = " or ".join(
                e["msg"][0].lower() + e["msg"][1:] for e in error.errors() if e["loc"][0] == key
            )
            raise InputError(f"{self.name}: {key} is {options[key]!r}, but {reasons}") from None

    @cached_property
    def _model(self) -> type[BaseModel]:
        fields: dict[str, Any] = {p.name: (p.annotation, p.default) for p in self._parameters}
        return create_model(self.name, __config__=ConfigDict(allow_inf_nan=False), **fields)

    def __repr__(self) -> str:
        return f"<solver {self.name}>"

    def __reduce__(self) -> str:
        return self.name


def solver(*, cost: Cost, **traits: Any) -> Callable[[Callable[..., Path]], Solver[...]]:
    """Decorate a function of a real dense batch as a `Solver`, which lists the `traits`."""
    return lambda solve: Solver(solve, cost, **traits)


def general_solver(*, cost: Cost, **traits: Any) -> Callable[[Callable[..., Any]], Solver[...]]:
    """Decorate an algorithm's general form as a `Solver`, which lists the `traits`."""
    return lambda function: Solver(function, cost, general=True, **traits)


def _plain_cost(n: int, d: int, levels: Ints, options: Mapping[str, Any]) -> float:
    return len(levels) * (1e-4 + 1e-8 * n * d)


def plain_solver(
    *, cost: Cost = _plain_cost, revision: int = 1
) -> Callable[[Callable[..., Floats | Fit]], Solver[...]]:
    """Decorate ``f(A, y, s, *, options) -> x``, for one problem and level, as a `Solver`.

    It gets unit-norm columns, and gains the option `normalize` to turn that off. To report an
    outcome or a count of iterations, it returns a `Fit`.
    """

    def decorate(function: Callable[..., Floats | Fit]) -> Solver[...]:
        @wraps(function, assigned=("__module__", "__name__", "__qualname__", "__doc__"))
        def solve(batch: Batch, levels: Ints, *, normalize: bool = True, **options: Any) -> Path:
            return _solve_each(function, batch.scaled(normalize), levels, options)

        shared = list(inspect.signature(solve, follow_wrapped=False).parameters.values())[:3]
        own = list(inspect.signature(function).parameters.values())[3:]
        solve.__signature__ = inspect.Signature(shared + own)  # type: ignore[attr-defined]
        return Solver(solve, cost, revision=revision, needs_rows=True)

    return decorate


def _solve_each(
    function: Callable[..., Floats | Fit], batch: Batch, levels: Ints, options: dict[str, Any]
) -> Path:
    A, shape = read_only(batch.matrix.A * batch.matrix.scale), (len(batch), len(levels))
    x, iterations, outcome = np.zeros((*shape, A.shape[1])), np.zeros(shape), np.zeros(shape)
    for t, level in np.ndindex(shape):
        if s := int(levels[level]):
            fit = function(A, batch.y[t].copy(), s, **options)
            x[t, level] = fit.coef if isinstance(fit, Fit) else fit
            if isinstance(fit, Fit):
                iterations[t, level], outcome[t, level] = (
                    fit.iterations,
                    Outcome[fit.outcome.upper()],
                )
    return Path.from_dense(batch, levels, x, iterations, outcome)


def solver_names() -> list[str]:
    """Every solver's name. Listing them imports none."""
    return sorted(solvers.solver_modules())


def find_solver(name: str) -> Solver[Any]:
    """The solver called `name`, in any letter case."""
    if name.lower() not in solver_names():
        raise InputError(unknown("solver", name, solver_names()))
    found: Solver[Any] = getattr(solvers, name.lower())
    return found
