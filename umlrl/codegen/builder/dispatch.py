"""Map the index of an action, an event or a check to its function, object and arguments."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass

from umlrl.analysis.calls import BoundCall
from umlrl.analysis.checks import InvariantCheck
from umlrl.codegen.builder.constants import describe_values
from umlrl.codegen.builder.function import FunctionBuilder
from umlrl.codegen.builder.values import CompiledValue, decode_word
from umlrl.codegen.ir.constructors import (
    build_comparison,
    build_index,
    build_offset,
    build_range,
    to_expression,
)
from umlrl.codegen.ir.expressions import TRUE, Expr, InRangeExpr, NameExpr
from umlrl.ir.model.expressions import Variable
from umlrl.ir.model.metamodel import Class


@dataclass
class _IndexRange[Kind]:
    """Consecutive indices. They have one kind, unless several kinds are interleaved."""

    start: int
    stop: int
    kinds: list[Kind]


class IndexDispatch[Kind: Hashable]:
    """Emit code once for each kind of index, however many indices have that kind."""

    def __init__(self, variable: NameExpr, kinds: Sequence[Kind], first_index: int = 0) -> None:
        """Dispatch on `variable`, whose values from `first_index` on have the `kinds`."""
        self.variable, self.first_index = variable, first_index
        self.indices: dict[Kind, list[int]] = {}
        for index, kind in enumerate(kinds, first_index):
            self.indices.setdefault(kind, []).append(index)
        self._kind_codes = {kind: code for code, kind in enumerate(self.indices)}
        self._kind_table = [-1] * first_index + [self._kind_codes[kind] for kind in kinds]
        self._ranges: list[_IndexRange[Kind]] = []
        for kind, indices in self.indices.items():
            if self._ranges and indices[0] < self._ranges[-1].stop:
                self._ranges[-1].stop = max(self._ranges[-1].stop, indices[-1] + 1)
                self._ranges[-1].kinds.append(kind)
            else:
                self._ranges.append(_IndexRange(indices[0], indices[-1] + 1, [kind]))

    def emit_switch(
        self, builder: FunctionBuilder, emit_case: Callable[[Kind], None], default: int
    ) -> None:
        """Emit a branch for each kind and then `return default`; `variable` is a parameter."""
        for span in self._ranges:
            start, stop = to_expression(span.start), to_expression(span.stop)
            condition: Expr = InRangeExpr(start, self.variable, stop)
            if span.stop - span.start == 1:
                condition = build_comparison(self.variable, "==", start)
            with builder.open_if(condition):
                self._emit_cases(builder, span.kinds, emit_case)
        builder.emit_return(default)

    def emit_loop(self, builder: FunctionBuilder, emit_case: Callable[[Kind, Expr], None]) -> None:
        """Emit code that visits all indices in order, passing the index to `emit_case`."""
        builder.names.allocate(self.variable.name)
        for span in self._ranges:
            if span.stop - span.start == 1:
                emit_case(span.kinds[0], to_expression(span.start))
                continue
            with builder.open_for(self.variable, build_range(span.start, span.stop)):
                self._emit_cases(builder, span.kinds, lambda kind: emit_case(kind, self.variable))

    def _emit_cases(
        self, builder: FunctionBuilder, kinds: list[Kind], emit_case: Callable[[Kind], None]
    ) -> None:
        for kind in kinds:
            with builder.open_if(self._build_kind_test(builder, kind) if len(kinds) > 1 else TRUE):
                emit_case(kind)

    def _build_kind_test(self, builder: FunctionBuilder, kind: Kind) -> Expr:
        name = self.variable.name
        comment = f"What each {name} runs"
        table = builder.constants.define_table(self, f"{name} kind", self._kind_table, comment)
        return build_comparison(build_index(table, self.variable), "==", self._kind_codes[kind])

    def look_up_value(
        self,
        builder: FunctionBuilder,
        kind: Kind,
        get_value: Callable[[int], object],
        variable: Variable,
    ) -> CompiledValue:
        """Compile `variable` for the current index; `get_value` takes a position in `kinds`."""
        values = {index: get_value(index - self.first_index) for index in self.indices[kind]}
        return compile_lookup(builder, self.variable, values, kind, variable)

    def look_up_target(
        self,
        builder: FunctionBuilder,
        kind: Kind,
        rows: Sequence[BoundCall | InvariantCheck],
        cls: Class,
    ) -> CompiledValue:
        """Compile the object of the call or check among `rows` that has the current index."""
        # Values with the same name share a variable, so this name differs from any argument's.
        this = Variable(f"{cls}::", type=cls)
        return self.look_up_value(builder, kind, lambda row: rows[row].target, this)


def compile_lookup(
    builder: FunctionBuilder,
    index: Expr,
    values: Mapping[int, object],
    owner: object,
    variable: Variable,
) -> CompiledValue:
    """Compile `values[index]` for a `variable` of `owner`, as a constant, an offset or a table."""
    constants, type_ = builder.constants, variable.type
    words = {key: constants.encode(value, type_) for key, value in values.items()}
    first, last = min(words), max(words)
    if len(set(words.values())) == 1:
        return constants.compile_constant(values[first], type_)
    offsets = {word - key for key, word in words.items()}
    if len(offsets) == 1 and isinstance(offset := offsets.pop(), int):
        word = build_offset(index, offset)
    else:
        column = [words.get(key, words[first]) for key in range(first, last + 1)]
        hint = f"{owner} {variable.name}"
        table = constants.define_table((hint, *column), hint, column, "")
        word = build_index(table, build_offset(index, -first))
    value = decode_word(word, describe_values(list(values.values()), type_))
    return builder.assign_shared_local(value, variable.name)
