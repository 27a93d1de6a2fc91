"""Type-check `select`, `iterate` and the other iterators."""

from umlrl.frontend.syntax.tree import SyntaxNode, get_bare_path
from umlrl.frontend.typecheck.access import MemberAccess
from umlrl.frontend.typecheck.checker import TypeChecker
from umlrl.frontend.typecheck.dialects import flatten_fully, wrap_in_set
from umlrl.frontend.typecheck.signatures import PREDICATE_ITERATORS, is_assignable
from umlrl.ir.diagnostics import SourceLocation
from umlrl.ir.model.expressions import Expression, Iterate, Loop, StandardCall, Variable
from umlrl.ir.model.supertypes import find_common_type
from umlrl.ir.model.types import BOOLEAN, REAL, STRING, CollectionType, Type, get_element_type


def check_iterator(source: Expression, member: MemberAccess) -> Expression:
    """Check `source->member`, where `member` is one of `ITERATORS`."""
    assert isinstance(source.type, CollectionType)
    checker, name, location = member.checker, member.name, member.location
    declarations, binding, body_syntax = _split_iterator_call(member)
    if len(declarations) > 1 and name not in ("forAll", "exists", "one", "iterate"):
        checker.raise_error(declarations[1], f"`{name}` takes one variable")
    initial = binding and checker.check_binding(*binding.children)
    with checker.open_scope():
        element = source.type.element
        variables = tuple(_bind_iterator_variable(checker, node, element) for node in declarations)
        if not variables:
            variables = (checker.make_variable("each", element, member.token),)
            checker.implicit_sources.append(variables[0])
        if binding and initial:
            value, result = initial
            total = checker.bind_variable(binding.children[0], result)
            body = checker.check_as_type(body_syntax, result, "the body of `iterate`")
            return Iterate(source, variables, total, value, body, type=result, location=location)
        if name in PREDICATE_ITERATORS:
            body = checker.check_as_type(body_syntax, BOOLEAN, f"the body of `{name}`")
        else:
            body = checker.check_expression(body_syntax)
    if name == "one" and len(variables) > 1:
        return _desugar_multivariable_one(source, variables, body, location)
    if name == "closure" and not (checker.is_use or isinstance(body.type, CollectionType)):
        # Standard OCL excludes null from a closure, whereas USE includes it.
        body = wrap_in_set(body)
    result = _infer_iterator_type(checker, name, source.type, body.type, body_syntax)
    loop = Loop(name, source, variables, body, type=result, location=location)
    return flatten_fully(loop) if name == "collect" and not checker.is_use else loop


def get_collect_type(source: CollectionType, body: Type, flatten: bool = True) -> CollectionType:
    """Return the type of `collect` over `source`, or of `collectNested` unless `flatten`."""
    element = get_element_type(body) if flatten else body
    return CollectionType("Sequence" if source.is_ordered else "Bag", element)


def _split_iterator_call(
    member: MemberAccess,
) -> tuple[list[SyntaxNode], SyntaxNode | None, SyntaxNode]:
    """Split the part in parentheses into variables, accumulator and body."""
    call, is_iterate = member.call, member.name == "iterate"
    if call and call.children[0]:
        operands = call.children[0].children
        if call.kind == "arguments":
            if len(operands) == 1 and not is_iterate:
                return [], None, operands[0]
        else:
            _, binding, body = call.children
            if is_iterate and not binding and _has_value(operands[-1]):
                return operands[:-1], operands[-1], body
            if is_iterate == (binding is not None):
                return operands, binding, body
    form = "x; total : Integer = 0 | total + x" if is_iterate else "x | ..."
    member.raise_error(f"`{member.name}` is written `{member.name}({form})`")


def _has_value(operand: SyntaxNode) -> bool:
    return operand.kind == "variable" and operand.children[2] is not None


def _bind_iterator_variable(checker: TypeChecker, operand: SyntaxNode, element: Type) -> Variable:
    """Bind `x` or `x : T`, which was parsed as an argument."""
    has_type = operand.kind == "variable" and not _has_value(operand)
    tokens = operand.children[:1] if has_type else get_bare_path(operand)
    if len(tokens) != 1:
        checker.raise_error(operand, "expected the name of a variable")
    declared = checker.resolve_type(operand.children[1]) if has_type else element
    if not is_assignable(element, declared):
        hint = f"To keep only those, write `->selectByKind({declared})` first."
        checker.raise_error(operand, f"the elements are {element}, not {declared}", hint)
    return checker.bind_variable(tokens[0], declared)


def _infer_iterator_type(
    checker: TypeChecker, name: str, source: CollectionType, body: Type, body_syntax: SyntaxNode
) -> Type:
    if name in ("select", "reject"):
        return source
    if name == "any":
        return source.element
    if name in ("collect", "collectNested"):
        return get_collect_type(source, body, flatten=name == "collect")
    if name == "sortedBy":
        if not (body.conforms_to(REAL) or body is STRING):
            message = f"`sortedBy` needs a number or a String, but this is {body}"
            checker.raise_error(body_syntax, message)
        return CollectionType("OrderedSet" if source.is_unique else "Sequence", source.element)
    if name == "closure":
        step = get_element_type(body)
        if not is_assignable(step, source.element):
            message = f"the body of `closure` must return {source.element}, but returns {step}"
            checker.raise_error(body_syntax, message)
        element = find_common_type(source.element, step) or source.element
        return CollectionType("OrderedSet" if source.is_ordered else "Set", element)
    return BOOLEAN


def _desugar_multivariable_one(
    source: Expression, variables: tuple[Variable, ...], body: Expression, location: SourceLocation
) -> Expression:
    """Desugar `one(a, b | body)` to `one` over the body's values for all combinations."""
    results_type = CollectionType("Bag", BOOLEAN)
    assert isinstance(source.type, CollectionType)
    bag_type = CollectionType("Bag", source.type.element)
    elements = StandardCall("->asBag", (source,), type=bag_type, location=location)
    for variable in reversed(variables):
        body = Loop("collect", elements, (variable,), body, type=results_type, location=location)
    result = Variable(variables[0].name, type=BOOLEAN, location=location)
    return Loop("one", body, (result,), result, type=BOOLEAN, location=location)
