"""Type-check OCL expressions."""

from functools import partial
from itertools import pairwise
from math import isinf
from typing import NoReturn

from umlrl.frontend.syntax.tree import SyntaxNode
from umlrl.frontend.typecheck import signatures
from umlrl.frontend.typecheck.access import MemberAccess
from umlrl.frontend.typecheck.bare_names import check_bare_name, check_literal, check_static_member
from umlrl.frontend.typecheck.checker import CheckAborted, TypeChecker
from umlrl.frontend.typecheck.dialects import desugar_type_comparison, find_ocl_type_operand
from umlrl.frontend.typecheck.members import check_arrow, check_dot
from umlrl.frontend.typecheck.symbols import UnresolvedType
from umlrl.ir.model import expressions as ocl
from umlrl.ir.model.expressions import Expression
from umlrl.ir.model.limits import MAX_INTEGER, UNLIMITED
from umlrl.ir.model.metamodel import Class
from umlrl.ir.model.supertypes import find_common_type, find_common_type_of
from umlrl.ir.model.types import (
    ANY,
    BOOLEAN,
    INTEGER,
    REAL,
    STRING,
    UNLIMITED_NATURAL,
    VOID,
    CollectionType,
    TupleType,
    Type,
    get_element_type,
)

_MAX_TYPE_LENGTH = 100_000


class ExpressionChecker(TypeChecker):
    """Type-check expressions, with a method `_check_KIND` for each node kind of the grammar."""

    def check_expression(self, syntax: SyntaxNode, type_hint: Type | None = None) -> Expression:
        """Check an expression. `type_hint` only selects the enumeration of a bare literal."""
        if syntax.kind in ("feature", "dot", "enum_literal"):
            expression = self.check_reference(syntax, type_hint)
        else:
            expression = getattr(self, f"_check_{syntax.kind.lower()}")(syntax)
        if isinstance(get_element_type(expression.type), UnresolvedType):
            raise CheckAborted
        return expression

    def check_reference(
        self, syntax: SyntaxNode, type_hint: Type | None, is_action: bool = False
    ) -> Expression:
        """Check a name on its own or after a dot. Only if `is_action` may it have effects."""
        if syntax.kind == "enum_literal":
            return check_literal(self, syntax.children[0], type_hint, self.get_location(syntax))
        if syntax.kind == "feature":
            return check_bare_name(self, syntax, type_hint, is_action)
        source, member = syntax.children[0], MemberAccess.from_syntax(self, syntax)
        member.is_action = is_action
        return check_static_member(source, member) or check_dot(
            self.check_expression(source), member
        )

    def find_object_class(self, name: str) -> Class | None:
        """Return the class of the object `name`, or None if objects are not known here."""
        return None

    def _check_arrow(self, syntax: SyntaxNode) -> Expression:
        source = self.check_expression(syntax.children[0])
        return check_arrow(source, MemberAccess.from_syntax(self, syntax))

    def _check_without_nulls(self, syntax: SyntaxNode) -> Expression:
        """Check the source of Eclipse's `?.` or `?->`, which only affects collections."""
        source = self.check_expression(syntax.children[0])
        if not isinstance(source.type, CollectionType):
            return source
        operands = source, self.make_constant(None, VOID, syntax)
        return ocl.StandardCall("->excluding", operands, type=source.type, location=source.location)

    def _check_group(self, syntax: SyntaxNode) -> Expression:
        return self.check_expression(syntax.children[0])

    def make_constant(self, value: object, type_: Type, syntax: SyntaxNode) -> Expression:
        """Return a constant of type `type_` at the location of `syntax`."""
        return ocl.Constant(value, type=type_, location=self.get_location(syntax))

    def _check_integer(self, syntax: SyntaxNode) -> Expression:
        digits = syntax.value.lstrip("0") or "0"
        if len(digits) > 19 or int(digits) > MAX_INTEGER:
            self.raise_error(
                syntax, "this number is too large for a 64-bit Integer", "Write it as a Real."
            )
        return self.make_constant(int(digits), INTEGER, syntax)

    def _check_real(self, syntax: SyntaxNode) -> Expression:
        if isinf(value := float(syntax.value)):
            self.raise_error(syntax, "this number is too large for a Real")
        return self.make_constant(value, REAL, syntax)

    def _check_string(self, syntax: SyntaxNode) -> Expression:
        return self.make_constant(syntax.value, STRING, syntax)

    def _check_strings(self, syntax: SyntaxNode) -> Expression:
        # `'it''s'` is how other languages write a quote, so it must not be read as `'its'`.
        if self.is_use or any(left.end == right.start for left, right in pairwise(syntax.children)):
            hint = "Join them with `+`. A quote in a string is written `\\'`."
            self.raise_error(syntax.children[1], "one string follows another", hint)
        return self.make_constant("".join(part.value for part in syntax.children), STRING, syntax)

    def _check_boolean(self, syntax: SyntaxNode) -> Expression:
        return self.make_constant(syntax.children[0].value == "true", BOOLEAN, syntax)

    def _check_unlimited(self, syntax: SyntaxNode) -> Expression:
        return self.make_constant(UNLIMITED, UNLIMITED_NATURAL, syntax)

    def _check_null(self, syntax: SyntaxNode) -> Expression:
        type_ = self.resolve_type(syntax.children[0]) if syntax.children[0] else VOID
        return self.make_constant(None, type_, syntax)

    def _check_named_object(self, syntax: SyntaxNode) -> Expression:
        (token,) = syntax.children
        name = self.make_constant(token.value, STRING, token)
        cls = self.find_object_class(token.value)
        return ocl.NamedObject(name, type=cls or ANY, location=self.get_location(syntax))

    def _check_collection_type(self, syntax: SyntaxNode) -> NoReturn:
        self.raise_error(
            syntax, "expected a value, but found a type", "Write the elements in braces: `Set{1}`."
        )

    _check_tuple_type = _check_collection_type

    def _check_variable(self, syntax: SyntaxNode) -> NoReturn:
        self.raise_error(
            syntax, "expected a value, but found a declaration", "Is a `|` missing after it?"
        )

    def _check_empty_collection(self, syntax: SyntaxNode) -> Expression:
        return self.make_empty_collection(syntax.children[0], self.get_location(syntax))

    def _check_collection(self, syntax: SyntaxNode) -> Expression:
        kind, *item_nodes = syntax.children
        if kind.value == "Collection":
            self.raise_error(kind, "expected Set, Bag, Sequence or OrderedSet")
        items = self.check_each(self.check_expression, item_nodes)
        element = find_common_type_of(item.type for item in items)
        if element is None:
            self.raise_error(syntax, "a collection can't hold both collections and single values")
        result = CollectionType(kind.value, element)
        return ocl.CollectionLiteral(tuple(items), type=result, location=self.get_location(syntax))

    def _check_span(self, syntax: SyntaxNode) -> Expression:
        check = partial(self.check_as_type, expected=INTEGER, subject="the bound of a range")
        first, last = self.check_each(check, syntax.children)
        return ocl.Span(first, last, type=INTEGER, location=self.get_location(syntax))

    def _check_tuple(self, syntax: SyntaxNode) -> Expression:
        parts = dict(self.check_each(self._check_part, syntax.children))
        result = TupleType(tuple((name, declared) for name, (_, declared) in parts.items()))
        if len(str(result)) > _MAX_TYPE_LENGTH:
            self.raise_error(
                syntax, "this tuple has too many parts, including those of nested tuples"
            )
        values = tuple(value for value, _ in parts.values())
        return ocl.TupleLiteral(values, type=result, location=self.get_location(syntax))

    def _check_part(self, part: SyntaxNode) -> tuple[str, tuple[Expression, Type]]:
        name, *type_nodes, value = part.children
        return name.value, self.check_binding(name, type_nodes[0] if type_nodes else None, value)

    def _check_conditional(self, syntax: SyntaxNode) -> Expression:
        condition_syntax, then_syntax, else_syntax = syntax.children
        condition, then, otherwise = self.run_checks(
            lambda: self.check_as_type(condition_syntax, BOOLEAN, "the condition"),
            lambda: self.check_expression(then_syntax),
            lambda: self.check_expression(else_syntax),
        )
        result = find_common_type(then.type, otherwise.type)
        if result is None:
            self.raise_error(
                else_syntax, f"one branch is {then.type} and the other is {otherwise.type}"
            )
        return ocl.If(condition, then, otherwise, type=result, location=self.get_location(syntax))

    def _check_let(self, syntax: SyntaxNode) -> Expression:
        *bindings, body_syntax = syntax.children
        with self.open_scope():
            bound = []
            for binding in bindings:
                value, declared = self.check_binding(*binding.children)
                bound.append((self.bind_variable(binding.children[0], declared), value))
            body = self.check_expression(body_syntax)
        for variable, value in reversed(bound):
            body = ocl.Let(
                variable, value, body, type=body.type, location=self.get_location(syntax)
            )
        return body

    def _check_prefix(self, syntax: SyntaxNode) -> Expression:
        operator, operand_syntax = syntax.children
        operand = self.check_expression(operand_syntax)
        name = "not" if operator.value == "not" else "negate"
        result = signatures.infer_scalar_result(name, [operand.type])
        if result is None:
            hint = "`not` binds tightly: write `not (a = b)`." if name == "not" else ""
            self.raise_error(
                operator, f"`{operator.value}` can't be applied to {operand.type}", hint
            )
        if operator.value == "+":
            return operand
        return ocl.StandardCall(name, (operand,), type=result, location=self.get_location(syntax))

    def _check_binary(self, syntax: SyntaxNode) -> Expression:
        first, operator, second = syntax.children
        if operator.value in ("=", "<>"):
            for side, other_side in ((first, second), (second, first)):
                if operand := find_ocl_type_operand(side):
                    return desugar_type_comparison(self, syntax, operand, other_side)
        if operator.value == "or" and not self.is_use and (_is_xor(first) or _is_xor(second)):
            hint = "Tools differ on which binds tighter. Put parentheses around one of them."
            self.raise_error(operator, "`or` and `xor` are mixed", hint)
        try:
            left = self.check_expression(first)
        except CheckAborted:
            self.check_expression(second)
            raise
        right = self.check_expression(second, left.type)
        name = operator.value
        if name == "-" and isinstance(left.type, CollectionType):
            name, result = "->-", signatures.infer_collection_result(name, left.type, [right.type])
        else:
            result = signatures.infer_scalar_result(name, [left.type, right.type])
        if result is None:
            message = f"`{operator.value}` can't be applied to {left.type} and {right.type}"
            self.raise_error(operator, message, _make_operator_hint(name, left.type, right.type))
        if name in ("=", "<>") and not _can_be_equal(left.type, right.type):
            message = f"{left.type} and {right.type} are never equal"
            self.add_warning(operator, message)
        return ocl.StandardCall(
            name, (left, right), type=result, location=self.get_location(syntax)
        )


def _is_xor(syntax: SyntaxNode) -> bool:
    return syntax.kind == "binary" and syntax.children[1].value == "xor"


def _can_be_equal(left: Type, right: Type) -> bool:
    if isinstance(left, CollectionType) and isinstance(right, CollectionType):
        return left.kind == right.kind or "Collection" in (left.kind, right.kind)
    if isinstance(left, Class) and isinstance(right, Class):
        return True  # Some class may inherit from both.
    return ANY in (left, right) or find_common_type(left, right) is not ANY


def _make_operator_hint(name: str, left: Type, right: Type) -> str:
    if name == "+" and STRING in (left, right):
        return "Convert it to a String with `.toString()`."
    if name == "div" and left.conforms_to(REAL):
        return "`div` is for Integers; `/` divides Reals."
    if left is BOOLEAN and name in ("<", "<=", ">", ">="):
        return "Comparisons don't chain: write `a < b and b < c`."
    if isinstance(left, CollectionType) != isinstance(right, CollectionType):
        return "One side is a collection. Use `->forAll`, `->includes`, `->sum` or `->size`."
    return ""
