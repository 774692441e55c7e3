"""Two Numba types, a vector register and a matrix in memory, with the instructions that act on them.

They compile to LLVM's portable vector operations, so the same kernels run on AVX2, AVX-512 and NEON.
Each function below emits code: a kernel calls it without the first argument. A float given in place
of a vector fills every lane.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import config, types
from numba.core import cgutils
from numba.core.codegen import get_host_cpu_features
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin, models, register_model

_FEATURES = get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
VECTOR_BYTES = 64 if "+avx512f" in _FEATURES else 32
I32, I64 = ir.IntType(32), ir.IntType(64)


class _OfReals(types.Type):
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"{type(self).__name__}({dtype})")


class VectorType(_OfReals):
    """As many numbers as one register holds."""


class MatrixType(_OfReals):
    """A pointer and two steps: element (i, j) is at i * row_step + j * column_step. It has no size."""


def _vector_of(dtype: Any) -> Any:
    return ir.VectorType(
        ir.FloatType() if dtype.bitwidth == 32 else ir.DoubleType(), 8 * VECTOR_BYTES // dtype.bitwidth
    )


def _matrix_of(dtype: Any) -> Any:
    return ir.LiteralStructType([_vector_of(dtype).element.as_pointer(), I64, I64])


register_model(VectorType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _vector_of(kind.dtype)))
register_model(MatrixType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _matrix_of(kind.dtype)))


class Code:
    """An LLVM builder for one precision."""

    def __init__(self, builder: Any, dtype: Any) -> None:
        self.ir, self.bits = builder, dtype.bitwidth
        self.vector_type, self.matrix_type = _vector_of(dtype), _matrix_of(dtype)
        self.lanes = self.vector_type.count

    def call(self, name: str, returns: Any, *arguments: Any) -> Any:
        signature = ir.FunctionType(returns, [argument.type for argument in arguments])
        return self.ir.call(cgutils.get_or_insert_function(self.ir.module, signature, name), arguments)

    def lanewise(self, name: str, *vectors: Any) -> Any:
        return self.call(f"llvm.{name}.v{self.lanes}f{self.bits}", self.vector_type, *vectors)

    def constant(self, value: float, kind: Any = None) -> Any:
        return ir.VectorType(kind or self.vector_type.element, self.lanes)([value] * self.lanes)

    def shuffle(self, vector: Any, lanes: list[int]) -> Any:
        return self.ir.shuffle_vector(vector, vector, ir.VectorType(I32, self.lanes)(lanes))

    def spread(self, scalar: Any) -> Any:
        vector = self.ir.insert_element(ir.VectorType(scalar.type, self.lanes)(ir.Undefined), scalar, I32(0))
        return self.shuffle(vector, [0] * self.lanes)

    def matrix(self, *fields: Any) -> Any:
        return cgutils.make_anonymous_struct(self.ir, fields, self.matrix_type)

    def fields(self, matrix: Any) -> list[Any]:
        return cgutils.unpack_tuple(self.ir, matrix, 3)

    def address(self, matrix: Any, i: Any, j: Any) -> Any:
        data, row_step, column_step = self.fields(matrix)
        return self.ir.gep(data, [self.ir.add(self.ir.mul(i, row_step), self.ir.mul(j, column_step))])

    def load(self, address: Any, count: Any = None, fill: Any = None) -> Any:
        pointer = self.ir.bitcast(address, self.vector_type.as_pointer())
        if count is None:
            return self.ir.load(pointer, align=4)
        name = f"llvm.masked.load.v{self.lanes}f{self.bits}.p0"
        return self.call(name, self.vector_type, pointer, I32(4), self._first(count), fill or self.constant(0))

    def store(self, address: Any, vector: Any, count: Any = None) -> None:
        pointer = self.ir.bitcast(address, self.vector_type.as_pointer())
        if count is None:
            self.ir.store(vector, pointer, align=4)
        else:
            name = f"llvm.masked.store.v{self.lanes}f{self.bits}.p0"
            self.call(name, ir.VoidType(), vector, pointer, I32(4), self._first(count))

    def _first(self, count: Any) -> Any:
        positions = ir.VectorType(I32, self.lanes)(list(range(self.lanes)))
        return self.ir.icmp_signed("<", positions, self.spread(self.ir.trunc(count, I32)))


def instruction(returns: Any, operation: Any = None) -> Callable[[Callable[..., Any]], Any]:
    """Make an emitter callable from kernels, by its own name or as the binary `operation` on vectors."""

    def register(emit: Callable[..., Any]) -> Any:
        class Typing(AbstractTemplate):
            key = operation or emit

            def generic(self, arguments: Any, keywords: Any) -> Any:
                if operation and not any(isinstance(argument, VectorType) for argument in arguments):
                    return None
                result = returns(_precision(arguments)) if isinstance(returns, type) else returns
                return result(*map(types.unliteral, arguments))

        def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            dtype = _precision(signature.args)
            code = Code(builder, dtype)

            def convert(value: Any, kind: Any) -> Any:
                if isinstance(kind, types.Array):
                    return context.make_array(kind)(context, builder, value)
                if isinstance(kind, types.Float):
                    return code.spread(context.cast(builder, value, kind, dtype))
                return context.cast(builder, value, kind, types.int64) if isinstance(kind, types.Integer) else value

            return emit(code, *map(convert, values, signature.args)) or context.get_dummy_value()

        infer_global(Typing.key, types.Function(Typing))
        for kinds in (
            [(VectorType, types.Any), (types.Float, VectorType)] if operation else [(types.VarArg(types.Any),)]
        ):
            lower_builtin(Typing.key, *kinds)(lower)
        return emit

    return register


def _precision(arguments: Any) -> Any:
    return next(argument.dtype for argument in arguments if isinstance(argument, _OfReals | types.Array))


def _arithmetic(operation: Any, name: str) -> None:
    instruction(VectorType, operation)(lambda code, a, b: getattr(code.ir, name)(a, b))


_arithmetic(operator.add, "fadd")
_arithmetic(operator.sub, "fsub")
_arithmetic(operator.mul, "fmul")
_arithmetic(operator.truediv, "fdiv")
