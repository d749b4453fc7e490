"""A row of a float32 matrix, held in vector registers. Numba's own arrays always live in memory."""

from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import models, register_model

_INT = ir.IntType(32)
_LINE = 16  # numbers in a cache line
# An intrinsic is called without its first argument. It returns its signature and a code emitter.
intrinsic: Any = extending.intrinsic


class Row(types.Type):
    def __init__(self, width: int) -> None:
        self.width, self.lanes = width, 1 << (width - 1).bit_length()
        super().__init__(f"Row{width}")

    @property
    def vector(self) -> ir.VectorType:
        return ir.VectorType(ir.FloatType(), self.lanes)


@register_model(Row)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, row: Row) -> None:
        super().__init__(manager, row, row.vector)


@intrinsic(prefer_literal=True)
def zeros(_: Any, width: Any) -> Any:
    row = Row(width.literal_value)
    return row(width), lambda *_: row.vector(None)


@intrinsic
def plus(_: Any, row: Row, other: Row) -> Any:
    """`row + other`."""
    return row(row, other), lambda _, builder, __, values: builder.fadd(*values)


@intrinsic
def plus_scaled(_: Any, row: Row, factor: Any, matrix: Any, index: Any) -> Any:
    """`row + factor * matrix[index]`."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        blank = row.vector(None)
        place = _place(context, builder, matrix, values[2:], row.width)
        mask = ir.VectorType(ir.IntType(1), row.lanes)([i < row.width for i in range(row.lanes)])
        name = f"v{row.lanes}f32"
        read = _call(builder, f"masked.load.{name}.p0", row.vector, place, _INT(4), mask, blank)
        first = builder.insert_element(blank, values[1], _INT(0))
        factors = builder.shuffle_vector(first, blank, ir.VectorType(_INT, row.lanes)(None))
        return _call(builder, f"fmuladd.{name}", row.vector, factors, read, values[0])

    return row(row, types.float32, matrix, types.intp), emit


@intrinsic
def store(_: Any, row: Row, matrix: Any, index: Any) -> Any:
    """`matrix[index] = row`."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> None:
        used = ir.VectorType(_INT, row.width)(list(range(row.width)))
        cut = builder.shuffle_vector(values[0], values[0], used)
        place = _place(context, builder, matrix, values[1:], row.width)
        builder.store(cut, builder.bitcast(place, cut.type.as_pointer()), align=4)

    return types.void(row, matrix, types.intp), emit


@intrinsic
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """Asks for `array.flat[index]` to be brought into the cache, and does not wait for it."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> None:
        _prefetch(builder, _place(context, builder, array, values, 1))

    return types.void(array, types.intp), emit


@intrinsic
def prefetch_row(_: Any, like: Row, matrix: Any, index: Any) -> Any:
    """The same for each cache line that `matrix[index]` may touch."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> None:
        place = _place(context, builder, matrix, values[1:], like.width)
        # Torch aligns a matrix to a line, so only rows of other widths can straddle one more.
        straddling = [] if like.width == like.lanes else [like.width - 1]
        for column in (*range(0, like.width, _LINE), *straddling):
            _prefetch(builder, builder.gep(place, [_INT(column)]))

    return types.void(like, matrix, types.intp), emit


def _prefetch(builder: Any, place: Any) -> None:
    address = builder.bitcast(place, cgutils.voidptr_t)
    _call(builder, "prefetch.p0", ir.VoidType(), address, _INT(0), _INT(3), _INT(1))


def _place(context: Any, builder: Any, kind: Any, values: Any, width: int) -> Any:
    array, index = values
    start = context.make_array(kind)(context, builder, array).data
    return builder.gep(start, [builder.mul(index, index.type(width))])


def _call(builder: Any, name: str, result: ir.Type, *values: Any) -> Any:
    kind = ir.FunctionType(result, [value.type for value in values])
    function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}")
    return builder.call(function, values)
