"""Eight float64 values as one Numba value, which LLVM keeps in the processor's vector registers.

Numba's own loops vectorise one array at a time. With `Lanes` a kernel can hold several sums in
registers while it walks down a matrix. ``+``, ``-``, ``*`` and ``/`` work lane by lane.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

from sparsesweep.common.arrays import WIDTH as WIDTH
from sparsesweep.common.arrays import padded as padded

_VECTOR = ir.VectorType(ir.DoubleType(), WIDTH)
_Build = Callable[..., Any]


class _LanesType(types.Type):  # type: ignore[misc]
    pass


LANES = _LanesType("Lanes")
register_model(_LanesType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


def _address(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    array = context.make_array(signature.args[0])(context, builder, args[0])
    return builder.bitcast(builder.gep(array.data, [args[1]]), _VECTOR.as_pointer())


def _load(_: Any, array: Any, offset: Any) -> Any:
    """The lanes at a flat `offset` of a C-contiguous array. Bounds are not checked."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, signature, args), align=8)

    return LANES(array, types.intp), emit


def _store(_: Any, array: Any, offset: Any, value: Any) -> Any:
    """Write lanes at a flat `offset` of a C-contiguous array. Bounds are not checked."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], _address(context, builder, signature, args), align=8)

    return types.void(array, types.intp, LANES), emit


def _prefetch(_: Any, array: Any, offset: Any) -> Any:
    """Start to bring a flat `offset` of an array into the cache. It may lie out of bounds."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        address = builder.bitcast(_address(context, builder, signature, args), cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [address.type] + [cgutils.int32_t] * 3)
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        # The flags say: for reading, into every level of cache, as data.
        builder.call(function, [address, *map(cgutils.int32_t, (0, 3, 1))])

    return types.void(array, types.intp), emit


def _operation(signature: Any, build: _Build) -> Any:
    """An intrinsic with a fixed signature, whose code is `build(builder, *args)`."""
    typed = signature, lambda _context, builder, _signature, args: build(builder, *args)
    # Numba reads the number of arguments from the function that types the call.
    by_count: list[_Build] = [
        lambda _, a: typed,
        lambda _, a, b: typed,
        lambda _, a, b, c: typed,
        lambda _, a, b, c, d: typed,
    ]
    return intrinsic(by_count[len(signature.args) - 1])


def _llvm(name: str) -> _Build:
    def build(builder: Any, *args: Any) -> Any:
        kind = ir.FunctionType(_VECTOR, [_VECTOR] * len(args))
        function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.v{WIDTH}f64")
        return builder.call(function, args)

    return build


def _shuffle(builder: Any, vector: Any, order: list[int]) -> Any:
    mask = ir.Constant(ir.VectorType(ir.IntType(32), WIDTH), order)
    return builder.shuffle_vector(vector, vector, mask)


def _splat(builder: Any, value: Any) -> Any:
    first = builder.insert_element(ir.Constant(_VECTOR, None), value, ir.IntType(32)(0))
    return _shuffle(builder, first, [0] * WIDTH)


def _pick(comparison: str) -> _Build:
    return lambda builder, a, b: builder.select(builder.fcmp_ordered(comparison, a, b), a, b)


def _bits_at_least(builder: Any, a: Any, b: Any) -> Any:
    bits = builder.bitcast(builder.fcmp_ordered(">=", a, b), ir.IntType(WIDTH))
    return builder.zext(bits, cgutils.intp_t)


def _reduction(combine: _Build) -> Any:
    def build(builder: Any, vector: Any) -> Any:
        for half in (4, 2, 1):
            partner = _shuffle(builder, vector, [lane ^ half for lane in range(WIDTH)])
            vector = combine(builder, vector, partner)
        return builder.extract_element(vector, ir.IntType(32)(0))

    return _operation(types.float64(LANES), build)


def _overload(symbol: _Build, build: _Build) -> None:
    operation = _operation(LANES(LANES, LANES), build)
    overload(symbol)(lambda a, b: (lambda a, b: operation(a, b)) if a == b == LANES else None)


load: Any = intrinsic(_load)
store: Any = intrinsic(_store)
prefetch: Any = intrinsic(_prefetch)
splat = _operation(LANES(types.float64), _splat)
#: fma(a, b, c) is a·b + c.
fma = _operation(LANES(LANES, LANES, LANES), _llvm("fmuladd"))
sqrt = _operation(LANES(LANES), _llvm("sqrt"))
absolute = _operation(LANES(LANES), _llvm("fabs"))
#: Where either is NaN, maximum(a, b) and minimum(a, b) give b.
maximum = _operation(LANES(LANES, LANES), _pick(">"))
minimum = _operation(LANES(LANES, LANES), _pick("<"))
#: where_at_least(a, b, yes, no) is `yes` where a ≥ b, and `no` elsewhere.
where_at_least = _operation(
    LANES(LANES, LANES, LANES, LANES),
    lambda builder, a, b, yes, no: builder.select(builder.fcmp_ordered(">=", a, b), yes, no),
)
#: bits_at_least(a, b) is an integer whose bit i is set if a ≥ b in lane i.
bits_at_least = _operation(types.intp(LANES, LANES), _bits_at_least)
total = _reduction(ir.IRBuilder.fadd)
largest = _reduction(_pick(">"))
smallest = _reduction(_pick("<"))

_overload(operator.add, ir.IRBuilder.fadd)
_overload(operator.sub, ir.IRBuilder.fsub)
_overload(operator.mul, ir.IRBuilder.fmul)
_overload(operator.truediv, ir.IRBuilder.fdiv)
