"""Formulas, such as ``=sqrt(2*sigma2*log(d))``: arithmetic on the numbers of one trial."""

import ast
import math
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any, TypeGuard

from sparsesweep.common.errors import InputError, unknown

MAX_LENGTH = 500
FUNCTIONS: dict[str, Callable[..., Any]] = {
    function.__name__: function
    for function in (
        *(math.sqrt, math.exp, math.log, math.log2, math.log10, math.floor, math.ceil),
        *(abs, min, max, round),
    )
}
_OPERATORS = (ast.Add, ast.Sub, ast.Mult, ast.Div, ast.FloorDiv, ast.Mod, ast.Pow, ast.USub)
_ARITHMETIC = (ast.BinOp, ast.UnaryOp, ast.Call, ast.Name, ast.Constant, ast.Load, *_OPERATORS)


def is_formula(given: Any) -> TypeGuard[str]:
    return isinstance(given, str) and given.startswith("=")


@lru_cache(1024)
def _parse(formula: str) -> ast.expr:
    if len(formula) > MAX_LENGTH:
        raise InputError(f"a formula may have {MAX_LENGTH} characters at most")
    try:
        tree = ast.parse(formula[1:].strip(), mode="eval").body
    except SyntaxError, ValueError:
        raise InputError(f"{formula!r} is not a formula: its syntax is wrong") from None
    for node in ast.walk(tree):
        is_number = type(getattr(node, "value", 0)) in (int, float)
        if not (isinstance(node, _ARITHMETIC) and is_number):
            hint = "write a power as **" if "^" in formula else "only arithmetic is allowed"
            raise InputError(f"{formula!r} is not a formula: {hint}")
        if isinstance(node, ast.Call) and (name := ast.unparse(node.func)) not in FUNCTIONS:
            raise InputError(f"{formula!r}: {unknown('function', name, FUNCTIONS)}")
    return tree


@lru_cache(1024)
def names_in(formula: str) -> frozenset[str]:
    """The numbers that a formula reads."""
    found = frozenset(node.id for node in ast.walk(_parse(formula)) if isinstance(node, ast.Name))
    return found - FUNCTIONS.keys() - {"pi"}


def evaluate(formula: str, numbers: Mapping[str, Any]) -> float:
    from simpleeval import InvalidExpression, SimpleEval

    for name in names_in(formula) - numbers.keys():
        raise InputError(f"{formula!r}: {unknown('name', name, numbers)}")
    evaluator = SimpleEval(functions=FUNCTIONS, names={"pi": math.pi, **numbers})
    # On floats, a tower of powers overflows at once.
    evaluator.operators[ast.Pow] = _power
    try:
        value: float = evaluator.eval(formula, _parse(formula))
        if not math.isfinite(value):
            raise OverflowError("it is not finite")
    except (ArithmeticError, InvalidExpression, TypeError, ValueError) as error:
        at = ", ".join(f"{name} = {numbers[name]}" for name in sorted(names_in(formula)))
        raise InputError(f"{formula!r} has no value{f' at {at}' * bool(at)}: {error}") from None
    return value


def _power(base: float, exponent: float) -> float:
    value = math.pow(base, exponent)
    whole = isinstance(base, int) and isinstance(exponent, int) and exponent >= 0
    return base**exponent if whole else value
