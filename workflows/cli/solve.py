"""``sparsesweep solve``: fit one solver to the user's A and y."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Exit, Option

from sparsesweep.common.errors import InputError
from sparsesweep.workflows.cli.matrix_files import (
    DecimalMark,
    Drop,
    Header,
    Index,
    MatrixFile,
    Skip,
    Variable,
    listed,
    load,
)
from sparsesweep.workflows.cli.options import path_argument
from sparsesweep.workflows.output import Format, print_json, print_table

if TYPE_CHECKING:
    from sparsesweep.pipeline.io.matrix import NamedMatrix
    from sparsesweep.solvers.api import Solver

_Result = dict[str, Any]
_COLUMN_OPTIONS = ("include", "exclude")
_OUTCOMES = {
    "converged": "converged",
    "exhausted": "no useful column was left",
    "max_iter": "stopped at max_iter before converging",
    "separable": "the labels are separable, so the loss has no minimum",
}


def solve(
    a_file: MatrixFile,
    y_file: Annotated[
        Path | None, path_argument("[Y_FILE]", "y, or a column for each target.")
    ] = None,
    level: Annotated[
        str | None,
        Option(
            "-s",
            "--level",
            metavar="LEVEL",
            help="The most columns to use, or max. A solver such as basis_pursuit needs none.",
        ),
    ] = None,
    target: Annotated[
        list[str] | None,
        Option(metavar="COLUMN", help="The column of A_FILE that is y. May be repeated."),
    ] = None,
    drop: Drop = None,
    intercept: Annotated[bool, Option("--intercept", help="Fit a constant term too.")] = False,
    sparse: Annotated[bool, Option("--sparse", help="Keep a sparse file sparse.")] = False,
    solver: Annotated[str, Option(metavar="NAME", help="Such as omp, iht or lasso.")] = "omp",
    option: Annotated[
        list[str] | None, Option(metavar="KEY=VALUE", help="A solver's option. May be repeated.")
    ] = None,
    format: Annotated[Format, Option(help="How to print the fit.")] = Format.table,
    variable: Variable = None,
    header: Header = None,
    index: Index = None,
    skip: Skip = None,
    decimal: DecimalMark = None,
    y_variable: Variable = None,
    y_header: Header = None,
    y_index: Index = None,
    y_skip: Skip = None,
    y_decimal: DecimalMark = None,
) -> None:
    """Fit y ≈ Ax with a sparse x, and print the columns chosen, numbered from 0.

    y is Y_FILE, or the --target column, or the labels of a LIBSVM file.

    The options from --variable to --decimal are for A_FILE, and those with --y- for Y_FILE.
    They are needed only where a file is ambiguous.
    """
    from concurrent.futures import ThreadPoolExecutor

    import scipy  # noqa: F401  (with NumPy: two threads must not both begin to import a package)

    from sparsesweep.solvers import solver_modules

    options = _parsed(option or [])
    by_name = {key: options.pop(key) for key in _COLUMN_OPTIONS if key in options}
    if level is not None and level != "max" and not level.isdecimal():
        raise InputError(f"s is {level!r}; it must be a whole number from 0 up, or max")
    if y_file and target:
        raise InputError("give Y_FILE or --target, not both")
    if intercept and (sparse or options.get("loss", "squared") != "squared"):
        raise InputError("--intercept centres A and y, so it needs a dense A and the squared loss")
    keys = ("variable", "header", "index", "skip", "decimal")
    of_a = dict(zip(keys, (variable, header, index, skip, decimal), strict=True))
    of_y = dict(zip(keys, (y_variable, y_header, y_index, y_skip, y_decimal), strict=True))
    for key in (key for key in keys if of_y[key] is not None and not y_file):
        raise InputError(f"--y-{key} is for Y_FILE, and there is none")
    with ThreadPoolExecutor(1) as pool:
        # Numba is imported while A is read, unless a mistake may be waiting to be reported.
        finding = pool.submit(_checked_solver, solver, options, level)
        if options or level is None or solver.lower() not in solver_modules():
            finding.result()
        A = load(a_file, drop=drop, sparse=sparse, **of_a)
    method = finding.result()
    A, y = (A, load(y_file, A, **of_y)) if y_file else _split(A, target or [])
    options |= {key: _column_numbers(given, A) for key, given in by_name.items()}
    n, d = A.values.shape
    s = int(level) if level and level != "max" else min(n - intercept, d)
    if intercept:
        (centred_a, mean_a), (centred_y, mean_y) = _centred(A.values), _centred(y.values)
        fit = method(centred_a, centred_y, s, **options)
        fit = replace(fit, intercept=fit.intercept + mean_y - mean_a @ fit.coef)
    else:
        fit = method(A.values, y.values, s, **options)
    results = _by_target(fit, A, y)
    if format is Format.json:
        print_json(_in_parts(results[0] if len(results) == 1 else _stacked(results)))
    else:
        _print_rows(results, format)
    _report(results, method.name)


def _checked_solver(name: str, options: dict[str, Any], level: str | None) -> Solver[Any]:
    from sparsesweep.solvers.api import find_solver

    method = find_solver(name)
    method.checked(options)
    if level is None and method.needs_level:
        raise InputError(f"{method.name} needs -s: the most columns to use, or max")
    return method


def _parsed(pairs: list[str]) -> dict[str, Any]:
    """Each value is read as YAML."""
    options: dict[str, Any] = {}
    for pair in pairs:
        from ruamel.yaml.error import YAMLError

        from sparsesweep.pipeline.io.documents import parse_yaml

        key, equals, text = map(str.strip, pair.partition("="))
        if not equals or key in options:
            raise InputError(f"--option {pair!r} must be KEY=VALUE, with each key given once")
        try:
            options[key] = parse_yaml(text)
        except YAMLError, ValueError:
            raise InputError(f"--option {key}: cannot read the value {text!r}") from None
    return options


def _split(table: NamedMatrix, targets: list[str]) -> tuple[NamedMatrix, NamedMatrix]:
    """A and y, from one file."""
    from sparsesweep.pipeline.io.named import NamedMatrix, finite_matrix

    if not targets:
        if table.labels is None:
            raise InputError("y is missing: give Y_FILE, or name a column with --target")
        return table, NamedMatrix(table.labels[:, None])
    chosen = list(dict.fromkeys(table.find(targets, as_in_file=True)))
    others = [j for j in range(table.values.shape[1]) if j not in chosen]
    if not others:
        raise InputError("every column is a target, so none is left for A")
    y = table.take(chosen)
    return table.take(others), replace(y, values=finite_matrix(y.values, sparse=False))


def _column_numbers(given: Any, A: NamedMatrix) -> list[int]:
    """An integer is a column's number. Anything else is looked up, as is one too large for that."""
    items = listed([given], A.columns) if isinstance(given, str) else given
    return [
        item if type(item) is int and item < A.values.shape[1] else A.find([item])[0]
        for item in (items if isinstance(items, list) else [items])
    ]


def _centred(values: Any) -> tuple[Any, Any]:
    """The columns less their means, and the means."""
    # Taking off the first row makes a constant column exactly 0, and not rounding noise to fit.
    centred = values - values[0]
    shift = centred.mean(axis=0)
    centred -= shift
    return centred, values[0] + shift


def _by_target(fit: Any, A: NamedMatrix, y: NamedMatrix) -> list[_Result]:
    import numpy as np

    m = y.values.shape[1]
    joint = isinstance(fit.outcome, str)  # the targets of one problem share an outcome
    intercepts = np.broadcast_to(fit.intercept, m)
    residuals = np.hypot.reduce(np.abs(y.values - A.values @ fit.coef - intercepts), initial=0.0)
    fields = ("support", "outcome", "iterations", "scores", "penalty", "losses")
    given = {name: value for name in fields if (value := getattr(fit, name)) is not None}
    results = []
    for t in range(m):
        result = {"coef": fit.coef[:, t]} | {k: v if joint else v[t] for k, v in given.items()}
        result |= {"intercept": intercepts[t], "residual_norm": residuals[t]}
        if A.columns:
            result["names"] = [A.columns[j] for j in result["support"]]
        if m > 1:
            result["target"] = y.columns[t] if y.columns else t
        results.append(result)
    return results


def _in_parts(result: _Result) -> _Result:
    """JSON has no complex numbers, so a complex fit gives their real and imaginary parts."""
    import numpy as np

    if not np.iscomplexobj(result["coef"]):
        return result
    numbers = {name: np.asarray(result[name]) for name in ("coef", "intercept")}
    return result | {name: {"real": z.real, "imag": z.imag} for name, z in numbers.items()}


def _stacked(results: list[_Result]) -> _Result:
    """As in a `Fit`: `coef` is d×m, and the other fields have an item for each target."""
    fields = {name: [result[name] for result in results] for name in results[0]}
    return fields | {"coef": list(zip(*fields["coef"], strict=True))}


def _print_rows(results: list[_Result], format: Format) -> None:
    import pandas as pd

    rows = []
    for result in results:
        target, names = result.get("target"), result.get("names")
        for k, j in enumerate(result["support"]):
            rows.append((target, j, names[k] if names else None, result["coef"][j]))
        if result["intercept"] and result["outcome"] != "diverged":
            rows.append((target, "intercept", "", result["intercept"]))
    table = pd.DataFrame(rows, columns=["target", "column", "name", "coef"])
    if results[0]["coef"].dtype.kind == "c":
        coef = table.pop("coef").to_numpy(complex)
        table = table.assign(coef_real=coef.real, coef_imag=coef.imag)
    optional = {"target": "target", "names": "name"}
    absent = [column for field, column in optional.items() if field not in results[0]]
    print_table(table.drop(columns=absent), format)


def _report(results: list[_Result], solver: str) -> None:
    from sparsesweep.pipeline.io.messages import say

    for result in results:
        who = f"{solver}, target {result['target']}" if "target" in result else solver
        if result["outcome"] == "diverged":
            say(f"{who}: diverged, so there is no estimate")
        else:
            size, residual = len(result["support"]), result["residual_norm"]
            say(f"{who}: {_OUTCOMES[result['outcome']]}; {size} chosen, residual norm {residual:g}")
    if any(result["outcome"] == "diverged" for result in results):
        raise Exit(1)
