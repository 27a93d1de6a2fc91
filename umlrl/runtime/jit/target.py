"""Define a Numba target for the subset of Python that generated code uses.

It omits NumPy, containers and the memory manager, which account for most of Numba's load time. It
types a call by the callee's annotations, so each function is compiled once, in any order.
"""

# mypy: allow-subclassing-any, allow-untyped-decorators

import operator
from collections import defaultdict
from collections.abc import Callable
from functools import cache
from types import FunctionType
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import bytecode, callconv, cpu, imputils, interpreter, typing
from numba.core.ir import Assign, FunctionIR, Raise, StaticRaise
from numba.core.typing import builtins as builtin_declarations
from numba.core.typing import mathdecl, templates
from numba.cpython import builtins, mathimpl, numbers, tupleobj
from numba.extending import models, register_model

from .control_flow import ErrorFlagCallConvention, emit_range
from .numba_types import PointerType, RangeType

_IMPLEMENTATION_MODULES = builtins, numbers, tupleobj
"""Importing these registers their lowerings."""


class _BytecodeInterpreter(interpreter.Interpreter):
    def _remove_unused_temporaries(self) -> None:
        """Remove only those. Numba also removes the temporary with the value of `x := f()`."""
        unused_names, block = self.assigner.unused_dests, self.current_block
        block.body = [
            statement
            for statement in block.body
            if not (isinstance(statement, Assign) and statement.target.name in unused_names)
        ]

    def post_process(self, peepholes: Any, func_ir: FunctionIR) -> FunctionIR:
        """Skip the slow pass for `with` statements, which the subset lacks."""
        skipped = interpreter.peep_hole_delete_with_exit
        return super().post_process([p for p in peepholes if p is not skipped], func_ir)


def read_bytecode(function: FunctionType) -> FunctionIR:
    """Return Numba's IR of `function`, in which `raise KernelError` only unwinds."""
    identity = bytecode.FunctionIdentity.from_function(function)
    function_ir = _BytecodeInterpreter(identity).interpret(bytecode.ByteCode(identity))
    for block in function_ir.blocks.values():
        if isinstance(block.terminator, Raise):
            block.body[-2:] = [StaticRaise(None, None, block.terminator.loc)]
    return function_ir


class CalleeType(types.Dummy, types.Callable):
    """A function whose signature `typer` returns, and whose calls `emit` lowers."""

    def __init__(self, name: str, typer: Callable[..., Any], emit: Callable[..., ir.Value]) -> None:
        self.typer, self.emit = typer, emit
        super().__init__(f"Callee({name})")

    @property
    def key(self) -> object:
        """The identity by which Numba interns the type."""
        return self.name, self.emit

    def get_call_type(self, context: Any, args: Any, kws: Any) -> Any:
        """Return the signature of a call with these argument types."""
        return self.typer(*map(types.unliteral, args))

    def get_call_signatures(self) -> Any:
        """Report that the type has no fixed list of signatures."""
        return (), True

    def get_impl_key(self, sig: Any) -> Any:
        """Return the key for `KernelTargetContext.get_function`."""
        return self


register_model(CalleeType)(models.OpaqueModel)


def _declare_extremum(name: str, comparison: Callable[..., Any]) -> CalleeType:
    """Declare `min` or `max`. As in CPython, the first of equal or unordered values wins."""

    def infer_signature(*argument_types: types.Type) -> Any:
        common_type = types.float64 if types.float64 in argument_types else types.int64
        return common_type(*[common_type] * len(argument_types))

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> ir.Value:
        compare = context.get_function(comparison, types.boolean(*signature.args[:2]))
        extremum = values[0]
        for value in values[1:]:
            extremum = builder.select(compare(builder, (value, extremum)), value, extremum)
        return extremum

    return CalleeType(name, infer_signature, emit)


def _declare_conversion(to_type: types.Type) -> CalleeType:
    """Declare `int` or `float` as an identity. Numba casts an argument to its parameter's type."""
    return CalleeType(str(to_type), lambda _: to_type(to_type), lambda *arguments: arguments[-1][0])


_RANGE = CalleeType("range", lambda *bounds: RangeType()(*[types.int64] * len(bounds)), emit_range)

_BUILTINS = {
    range: _RANGE,
    slice: _RANGE,
    min: _declare_extremum("min", operator.lt),
    max: _declare_extremum("max", operator.gt),
    int: _declare_conversion(types.int64),
    float: _declare_conversion(types.float64),
}


class _MemoizedFunctionType(types.Function):
    """One of Numba's own functions, with its signatures cached because matching them is slow."""

    def __init__(self, template: Any) -> None:
        super().__init__(template)
        self._signatures: dict[tuple[types.Type, ...], Any] = {}

    def get_call_type(self, context: Any, args: Any, kws: Any) -> Any:
        args = tuple(map(types.unliteral, args))
        if args not in self._signatures:
            self._signatures[args] = super().get_call_type(context, args, kws)
        return self._signatures[args]


register_model(_MemoizedFunctionType)(models.OpaqueModel)


@cache
def _select_declarations() -> templates.Registry:
    """Select those for numbers, ranges and pointers. Any overload would load the whole target."""
    modules = {builtin_declarations.__name__, mathdecl.__name__, PointerType.__module__}
    available, selected = templates.builtin_registry, templates.Registry()
    selected.attributes = [t for t in available.attributes if t.__module__ in modules]
    selected.functions = [t for t in available.functions if t.__module__ in modules]
    by_function = defaultdict(list)
    for function, function_type in [*available.globals, *mathdecl.registry.globals]:
        for template in getattr(function_type, "templates", ()):
            if modules & {base.__module__ for base in template.__mro__}:
                by_function[function].append(template)
    selected.globals = [(f, _MemoizedFunctionType(group)) for f, group in by_function.items()]
    return selected


class KernelTypingContext(typing.BaseContext):
    """Types lists as constant tables, and Python functions by `declare_function`."""

    declare_function: Callable[[FunctionType], CalleeType]

    def _load_builtins(self) -> None:
        self.install_registry(_select_declarations())

    def resolve_value_type(self, val: Any) -> types.Type:
        """Return the type of a global or a constant."""
        if isinstance(val, FunctionType):
            return self.declare_function(val)
        if isinstance(val, list | memoryview):
            # An empty list has no item type, and integers serve both as indices and as floats.
            is_float = val != [] and np.asarray(val).dtype.kind == "f"
            return PointerType(types.float64 if is_float else types.int64, "tables")
        if callable(val) and val in _BUILTINS:
            return _BUILTINS[val]
        return super().resolve_value_type(val)


class KernelTargetContext(cpu.CPUContext):
    """Numba's CPU target, with `ErrorFlagCallConvention` and without its runtime library."""

    @property
    def call_conv(self) -> ErrorFlagCallConvention:
        """The calling convention of every compiled function."""
        return ErrorFlagCallConvention(self)

    def get_return_value(self, builder: ir.IRBuilder, ty: types.Type, val: ir.Value) -> ir.Value:
        """Return `val`, since results have their ordinary representation."""
        return val

    def pair_first(self, builder: ir.IRBuilder, val: ir.Value, ty: types.Type) -> ir.Value:
        """Extract the item from an iterator's result, with no stack slot."""
        return builder.extract_value(val, 0)

    def pair_second(self, builder: ir.IRBuilder, val: ir.Value, ty: types.Type) -> ir.Value:
        """Extract the validity flag from an iterator's result, with no stack slot."""
        return builder.extract_value(val, 1)

    def load_additional_registries(self) -> None:
        """Load only the lowerings of `math`."""
        self.install_registry(mathimpl.registry)

    def get_function(self, fn: Any, sig: Any, _firstcall: bool = True) -> Any:
        """Return the emitter of a call of `fn`."""
        if isinstance(fn, CalleeType):
            return lambda builder, values, _=None: fn.emit(self, builder, sig, values)
        return super().get_function(fn, sig, _firstcall)


@imputils.lower_constant(PointerType)
def _emit_table(
    context: Any, builder: ir.IRBuilder, pointer_type: PointerType, values: Any
) -> ir.Value:
    name = f"table.{id(values)}.{pointer_type.dtype}"
    if name not in builder.module.globals:
        data = bytearray(np.asarray(values, str(pointer_type.dtype)).tobytes())
        table = ir.GlobalVariable(builder.module, ir.ArrayType(ir.IntType(8), len(data)), name)
        table.initializer = table.value_type(data)
        table.linkage, table.global_constant, table.align = "private", True, 8
    return builder.module.globals[name].bitcast(context.get_value_type(pointer_type))


@cache
def get_target_context() -> Any:
    """Return the shared target context. A division by zero in it does not raise."""
    context = KernelTargetContext(KernelTypingContext())
    context.refresh()
    return context.subtarget(error_model=callconv.create_error_model("numpy", context))
