"""Desugar the extensions of OCL 2.4 and Eclipse OCL to operations that USE also has."""

from umlrl.frontend.syntax.tree import SyntaxNode
from umlrl.frontend.typecheck.access import MemberAccess
from umlrl.frontend.typecheck.checker import TypeChecker
from umlrl.frontend.typecheck.signatures import infer_collection_result
from umlrl.ir.diagnostics import SourceLocation
from umlrl.ir.model.expressions import Expression, StandardCall, TypeCall
from umlrl.ir.model.metamodel import Class
from umlrl.ir.model.types import BOOLEAN, CollectionType, Type

BULK_OPERATIONS = ("includingAll", "excludingAll", "appendAll", "prependAll")
STRING_OPERATIONS = ("startsWith", "endsWith", "lastIndexOf", "trim", "substituteAll", "matches")


def reject_in_use_dialect(member: MemberAccess) -> None:
    """Report an error if `member` is an Eclipse OCL operation in a USE file."""
    if member.checker.is_use and member.name in (*BULK_OPERATIONS, *STRING_OPERATIONS):
        hint = "It is Eclipse OCL, which is allowed in a Complete OCL document."
        member.raise_error(f"USE has no operation `{member.name}`", hint)


def wrap_in_set(value: Expression) -> Expression:
    """Return `value.oclAsSet()`, which is empty for null."""
    set_type = CollectionType("Set", value.type)
    return StandardCall("oclAsSet", (value,), type=set_type, location=value.location)


def _make_collection_call(
    name: str, source: Expression, *arguments: Expression, location: SourceLocation
) -> Expression | None:
    assert isinstance(source.type, CollectionType)
    result = infer_collection_result(name, source.type, [operand.type for operand in arguments])
    if result is None:
        return None
    return StandardCall(f"->{name}", (source, *arguments), type=result, location=location)


def _convert_to_kind(source: Expression, kind: str) -> Expression:
    assert isinstance(source.type, CollectionType)
    if kind in (source.type.kind, "Collection"):
        return source
    return _make_collection_call(f"as{kind}", source, location=source.location) or source


def flatten_fully(source: Expression) -> Expression:
    """Flatten `source` through every level of nesting, whereas USE's `flatten` removes one."""
    while isinstance(getattr(source.type, "element", None), CollectionType):
        source = _make_collection_call("flatten", source, location=source.location) or source
    return source


def desugar_bulk_operation(
    name: str, source: Expression, other: Expression, location: SourceLocation
) -> Expression | None:
    """Desugar a bulk operation or a union of two kinds; return None if the types are wrong."""
    source_type, other_type = source.type, other.type
    if not (isinstance(source_type, CollectionType) and isinstance(other_type, CollectionType)):
        return None
    if name == "union":
        kind = "Set" if source_type.is_unique and other_type.is_unique else "Bag"
        source, other = _convert_to_kind(source, kind), _convert_to_kind(other, kind)
        return _make_collection_call("union", source, other, location=location)
    if name == "excludingAll":
        return StandardCall("->-", (source, other), type=source_type, location=location)
    if name != "includingAll" and not source_type.is_ordered:
        return None
    other = _convert_to_kind(other, source_type.kind)
    operands = (other, source) if name == "prependAll" else (source, other)
    return _make_collection_call("union", *operands, location=location)


def find_ocl_type_operand(syntax: SyntaxNode) -> SyntaxNode | None:
    """Return the `x` if `syntax` is `x.oclType()`, and otherwise None."""
    if syntax.kind != "dot":
        return None
    source: SyntaxNode = syntax.children[0]
    path, _, _, call = syntax.children[1].children
    is_match = path.children[-1].value == "oclType" and not (call and call.children[0])
    return source if is_match else None


def desugar_type_comparison(
    checker: TypeChecker, syntax: SyntaxNode, operand: SyntaxNode, other: SyntaxNode
) -> Expression:
    """Desugar `operand.oclType() = other` to type tests, since types are not values."""
    location, source = checker.get_location(syntax), checker.check_expression(operand)

    def make_type_test(value: Expression, target: Type) -> Expression:
        return TypeCall("oclIsTypeOf", value, target, type=BOOLEAN, location=location)

    def make_call(name: str, *operands: Expression) -> Expression:
        return StandardCall(name, operands, type=BOOLEAN, location=location)

    def make_disjunction(tests: list[Expression]) -> Expression:
        if not (half := len(tests) // 2):
            return tests[0]
        return make_call("or", make_disjunction(tests[:half]), make_disjunction(tests[half:]))

    if (other_operand := find_ocl_type_operand(other)) is None:
        comparison = make_type_test(source, checker.resolve_type(other))
    else:
        second = checker.check_expression(other_operand)
        if not (isinstance(source.type, Class) and isinstance(second.type, Class)):
            checker.raise_error(syntax, "only the types of two objects can be compared")
        classes = (cls for cls in checker.symbols.model.classifiers if cls.conforms_to(source.type))
        tests = [(make_type_test(source, cls), make_type_test(second, cls)) for cls in classes]
        comparison = make_disjunction([make_call("and", *pair) for pair in tests])
    return comparison if syntax.children[1].value == "=" else make_call("not", comparison)
