"""Append statements and local variables to a function, and propagate undefined values."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from umlrl.codegen.builder.values import CompiledValue, decode_word, make_null, merge_values
from umlrl.codegen.identifiers import NameAllocator
from umlrl.codegen.ir.constructors import Operand, build_and, build_not, build_or
from umlrl.codegen.ir.expressions import INT, AssignExpr, Expr, KernelType, LiteralExpr, NameExpr
from umlrl.codegen.ir.statements import (
    AssignStmt,
    ForStmt,
    IfStmt,
    RejectStmt,
    Stmt,
    build_assign,
    build_return,
)
from umlrl.codegen.symbols import REJECTION
from umlrl.ir.model.types import BOOLEAN

PROPAGATE_REJECTION = RejectStmt(REJECTION)
"""Returns the code that `emit_checked_calls` received from a callee."""


class BlockBuilder:
    """Build the statements of one function. Empty and unreachable blocks are never emitted."""

    def __init__(self, global_names: NameAllocator) -> None:
        self.names = NameAllocator(parent=global_names)
        self._statements: list[Stmt] = []
        self._shared_locals: dict[tuple[str, KernelType], NameExpr] = {}

    def emit(self, *statements: Stmt) -> None:
        """Append `statements` to the current block."""
        self._statements += statements

    def emit_assign(self, target: Operand, value: Operand) -> None:
        """Emit `target = value`."""
        self.emit(build_assign(target, value))

    def emit_declaration(self, variable: CompiledValue, value: CompiledValue) -> None:
        """Emit the first assignment of `variable`, with an annotation if `value` is narrower."""
        is_wider = variable.kernel_type is not value.kernel_type
        self.emit(AssignStmt(variable.expression, value.expression, declares_type=is_wider))

    def emit_return(self, value: Operand) -> None:
        """Emit `return value`."""
        self.emit(build_return(value))

    def emit_if(
        self, condition: Expr, then: Sequence[Stmt], otherwise: Sequence[Stmt] = ()
    ) -> None:
        """Emit a branch, or only the block that a constant `condition` selects."""
        if isinstance(condition, LiteralExpr):
            self.emit(*(then if condition.value else otherwise))
        elif then:
            self.emit(IfStmt(condition, tuple(then), tuple(otherwise)))
        elif otherwise:
            self.emit(IfStmt(build_not(condition), tuple(otherwise)))

    def emit_unless(self, condition: Expr, *statements: Stmt) -> None:
        """Emit `statements` for where `condition` is false."""
        self.emit_if(build_not(condition), statements)

    def emit_checked_calls(self, calls: Sequence[Expr], on_rejection: Sequence[Stmt]) -> None:
        """Emit `calls` in order until one returns a rejection code, and then `on_rejection`."""
        self.emit_if(AssignExpr(REJECTION, build_or(*calls)), on_rejection)

    @contextmanager
    def capture_block(self) -> Iterator[list[Stmt]]:
        """Collect what is emitted in the yielded list, for the caller to inspect and emit."""
        outer, self._statements = self._statements, []
        try:
            yield self._statements
        finally:
            self._statements = outer

    @contextmanager
    def open_if(self, condition: Expr) -> Iterator[None]:
        """Emit the statements of the context for where `condition` holds."""
        with self.capture_block() as block:
            yield
        self.emit_if(condition, block)

    @contextmanager
    def open_for(self, variable: NameExpr, iterable: Expr) -> Iterator[NameExpr]:
        """Emit the statements of the context in a loop over `iterable`, and yield `variable`."""
        with self.capture_block() as block:
            yield variable
        if block:
            self.emit(ForStmt(variable, iterable, tuple(block)))

    def create_local(self, hint: str, type_: KernelType = INT) -> NameExpr:
        """Allocate a local variable with a name like `hint`."""
        return NameExpr(self.names.allocate(hint), type_)

    def create_variable(self, hint: str, prototype: CompiledValue) -> CompiledValue:
        """Allocate a local variable that holds a value like `prototype`."""
        return prototype.with_expression(self.create_local(hint, prototype.kernel_type))

    def evaluate_once(self, value: CompiledValue, hint: str = "value") -> CompiledValue:
        """Return an atomic `value`, assigning it to a new local variable if necessary."""
        if value.is_atomic:
            return value
        value = value.to_nullable()
        variable = self.create_variable(hint, value)
        self.emit_assign(variable, value)
        return variable

    def assign_shared_local(self, value: CompiledValue, hint: str) -> CompiledValue:
        """Return an atomic `value`, reusing the variable that other branches have for `hint`."""
        if value.is_atomic:
            return value
        key = hint, value.kernel_type
        if key not in self._shared_locals:
            self._shared_locals[key] = self.create_local(*key)
        self.emit_assign(self._shared_locals[key], value)
        return value.with_expression(self._shared_locals[key])

    def to_guarded(self, value: CompiledValue, hint: str = "value") -> CompiledValue:
        """Represent a nullable `value` by a condition instead; the inverse of `to_nullable`."""
        if not value.is_nullable:
            return value
        atom = self.evaluate_once(value, hint)
        defined = decode_word(atom.expression, replace(atom, is_nullable=False))
        return replace(defined, conditions=(build_not(atom.build_null_test()),))

    def require_defined(
        self, value: CompiledValue, on_undefined: Stmt, hint: str = "value"
    ) -> CompiledValue:
        """Emit `on_undefined`, which must leave the function, and return the defined `value`."""
        guarded = self.to_guarded(value, hint)
        self.emit_unless(guarded.guard, on_undefined)
        return guarded.without_conditions()

    def compute_if(
        self, conditions: tuple[Expr, ...], compute: Callable[[], CompiledValue]
    ) -> CompiledValue:
        """Return the value of `compute` where all `conditions` hold, and undefined elsewhere."""
        if not conditions:
            return compute()
        with self.capture_block() as block:
            value = compute()
        if not block:
            return replace(value, conditions=conditions + value.conditions)
        value, null = value.to_nullable(), make_null(value.type)
        result = self.create_variable("value", merge_values(value, null))
        self.emit_assign(result, null)
        self.emit_if(build_and(*conditions), [*block, build_assign(result, value)])
        return result

    def apply_strict(
        self, compute: Callable[..., CompiledValue], *operands: CompiledValue
    ) -> CompiledValue:
        """Apply `compute` to defined `operands`; the result is undefined if any operand is."""
        guarded = [self.to_guarded(operand, _get_hint(operand)) for operand in operands]
        conditions = tuple(condition for operand in guarded for condition in operand.conditions)
        defined = [operand.without_conditions() for operand in guarded]
        return self.compute_if(conditions, lambda: compute(*defined))


def _get_hint(value: CompiledValue) -> str:
    return "condition" if value.type is BOOLEAN else getattr(value.type, "name", "values")
