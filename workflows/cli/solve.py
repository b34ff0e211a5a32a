"""``sparsesweep solve``: fit one solver to the user's A and y."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Exit, Option

from sparsesweep.common.errors import InputError
from sparsesweep.workflows.cli.matrix_files import (
    DecimalMark,
    Header,
    Index,
    MatrixFile,
    Skip,
    Variable,
    load,
)
from sparsesweep.workflows.output import Format, print_json, print_table

if TYPE_CHECKING:
    from sparsesweep.pipeline.io.matrix import NamedMatrix

_Result = dict[str, Any]
_OUTCOMES = {
    "converged": "converged",
    "exhausted": "no useful column was left",
    "max_iter": "stopped at max_iter before converging",
}


def solve(
    a_file: MatrixFile,
    y_file: Annotated[Path, Argument(metavar="Y_FILE", help="y, or a column for each target.")],
    level: Annotated[
        str, Option("-s", "--level", metavar="LEVEL", help="The most columns to use, or max.")
    ],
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

    The options from --variable to --decimal are for A_FILE, and those with --y- for Y_FILE.
    They are needed only where a file is ambiguous.
    """
    from sparsesweep.solvers.api import find_solver

    method = find_solver(solver)
    options = method.checked(_parsed(option or []))
    if level != "max" and not level.isdecimal():
        raise InputError(f"s is {level!r}; it must be a whole number from 0 up, or max")
    A = load(a_file, variable=variable, header=header, index=index, skip=skip, decimal=decimal)
    y = load(
        y_file,
        A,
        variable=y_variable,
        header=y_header,
        index=y_index,
        skip=y_skip,
        decimal=y_decimal,
    )
    s = min(A.values.shape) if level == "max" else int(level)
    results = _by_target(method(A.values, y.values, s, **options), A, y, method.multi_output)
    if format is Format.json:
        print_json(results[0] if len(results) == 1 else _stacked(results))
    else:
        _print_rows(results, format)
    _report(results, method.name)


def _parsed(pairs: list[str]) -> dict[str, Any]:
    """Each value is read as YAML."""
    from ruamel.yaml import YAML
    from ruamel.yaml.error import YAMLError

    options: dict[str, Any] = {}
    for pair in pairs:
        key, equals, text = map(str.strip, pair.partition("="))
        if not equals or key in options:
            raise InputError(f"--option {pair!r} must be KEY=VALUE, with each key given once")
        try:
            options[key] = YAML(typ="safe", pure=True).load(text)
        except (YAMLError, ValueError):
            raise InputError(f"--option {key}: cannot read the value {text!r}") from None
    return options


def _by_target(fit: Any, A: "NamedMatrix", y: "NamedMatrix", joint: bool) -> list[_Result]:
    import numpy as np

    m = y.values.shape[1]
    intercepts = np.broadcast_to(fit.intercept, m)
    residuals = np.hypot.reduce(y.values - A.values @ fit.coef - intercepts, initial=0.0)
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
        if result["intercept"]:
            rows.append((target, "intercept", "", result["intercept"]))
    table = pd.DataFrame(rows, columns=["target", "column", "name", "coef"])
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
