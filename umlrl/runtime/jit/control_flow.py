"""Lower calls, loops and locals to few instructions, since compile time grows with their count."""

# mypy: allow-subclassing-any, allow-untyped-decorators

import operator
from collections import Counter
from collections.abc import Mapping
from functools import partial
from typing import Any

from llvmlite import ir
from numba.core import callconv, cgutils, lowering
from numba.core.ir import Assign
from numba.extending import lower_builtin, models, register_model

from .numba_types import WORD, PointerType, RangeType

_FLAG = ir.IntType(1)


class ErrorFlagCallConvention(callconv.BaseCallConv):
    """A function returns whether an error is unwinding, and stores its result in argument 0."""

    def get_function_type(self, restype: Any, argtypes: Any) -> ir.FunctionType:
        """Return the LLVM type of a function with this Numba signature."""
        result_type, *parameter_types = map(self.context.get_value_type, (restype, *argtypes))
        return ir.FunctionType(_FLAG, [result_type.as_pointer(), *parameter_types])

    def decode_arguments(self, builder: ir.IRBuilder, argtypes: Any, func: ir.Function) -> Any:
        """Return the arguments of `func` that follow the result pointer."""
        func.args[0].add_attribute("noalias")
        return func.args[1:]

    def decorate_function(self, *args: object, **kwargs: object) -> None:
        """Leave function attributes to LLVM, which sees the whole program."""

    def _make_call_helper(self, builder: ir.IRBuilder) -> None:
        """Keep no table of exceptions, since `KernelError` is the only one."""

    def return_value(self, builder: ir.IRBuilder, retval: ir.Value) -> None:
        """Emit a normal return."""
        builder.store(retval, builder.function.args[0])
        builder.ret(_FLAG(0))

    def return_user_exc(self, builder: ir.IRBuilder, *args: object, **kwargs: object) -> None:
        """Emit a return with the error flag set."""
        builder.ret(_FLAG(1))

    def emit_call(
        self, builder: ir.IRBuilder, symbol: str, signature: Any, values: Any
    ) -> tuple[ir.Value, ir.Value]:
        """Call `symbol`, which need not be defined yet, and return its result and error flag."""
        function_type = self.get_function_type(signature.return_type, signature.args)
        with builder.goto_entry_block():
            result_pointer = builder.alloca(function_type.args[0].pointee)
        function = cgutils.get_or_insert_function(builder.module, function_type, symbol)
        has_error = builder.call(function, [result_pointer, *values])
        return builder.load(result_pointer), has_error

    def unwind_if(self, builder: ir.IRBuilder, has_error: ir.Value) -> None:
        """Emit a return that propagates the error if `has_error` is set."""
        with cgutils.if_unlikely(builder, has_error):
            self.return_user_exc(builder)


class FunctionLowering(lowering.Lower):
    """Numba's lowering, with fewer stack slots."""

    def _find_singly_assigned_variable(self) -> None:
        """Also keep in a register what only the entry block assigns, such as most arguments."""
        super()._find_singly_assigned_variable()
        targets = {
            label: [assignment.target.name for assignment in block.find_insts(Assign)]
            for label, block in self.blocks.items()
        }
        counts = Counter(name for names in targets.values() for name in names)
        self._singly_assigned_vars |= {name for name in targets[self.firstblk] if counts[name] == 1}


_RANGE_START, _RANGE_STOP, _RANGE_STEP, _RANGE_CURSOR, _RANGE_DATA = range(5)
_RANGE_BOUNDS = _RANGE_START, _RANGE_STOP, _RANGE_STEP


@register_model(RangeType)
class _RangeModel(models.PrimitiveModel):
    def __init__(self, manager: Any, range_type: RangeType) -> None:
        members = [WORD, WORD, WORD, WORD.as_pointer()]
        if range_type.pointer_type:
            members.append(manager.lookup(range_type.pointer_type).get_value_type())
        super().__init__(manager, range_type, ir.LiteralStructType(members))


def _pack_result(
    context: Any, builder: ir.IRBuilder, signature: Any, members: Mapping[int, ir.Value]
) -> ir.Value:
    result = context.get_value_type(signature.return_type)(None)
    for index, member in members.items():
        result = builder.insert_value(result, member, index)
    return result


def emit_range(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> ir.Value:
    """Emit `range(*values)`."""
    bounds = [WORD(0), *values] if len(values) == 1 else values
    members = dict(zip(_RANGE_BOUNDS, [*bounds, WORD(1)], strict=False))
    return _pack_result(context, builder, signature, members)


@lower_builtin(operator.getitem, PointerType, RangeType)
def _emit_slice(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> ir.Value:
    members = {index: builder.extract_value(values[1], index) for index in _RANGE_BOUNDS}
    return _pack_result(context, builder, signature, members | {_RANGE_DATA: values[0]})


@lower_builtin("getiter", RangeType)
def _emit_iterator(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> ir.Value:
    cursor = cgutils.alloca_once_value(builder, builder.extract_value(values[0], _RANGE_START))
    return builder.insert_value(values[0], cursor, _RANGE_CURSOR)


@lower_builtin("iternext", RangeType)
def _emit_next(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> ir.Value:
    get_member = partial(builder.extract_value, values[0])
    stop, step, cursor = map(get_member, (_RANGE_STOP, _RANGE_STEP, _RANGE_CURSOR))
    item = index = builder.load(cursor)
    builder.store(builder.add(index, step, flags=["nsw"]), cursor)
    is_below, is_above = (builder.icmp_signed(relation, index, stop) for relation in "<>")
    is_valid = builder.select(builder.icmp_signed(">", step, WORD(0)), is_below, is_above)
    if pointer_type := signature.args[0].pointer_type:
        # This also reads the word after the last item, which the heap always has.
        item = pointer_type.load_item(builder, get_member(_RANGE_DATA), index)
    return _pack_result(context, builder, signature, {0: item, 1: is_valid})
