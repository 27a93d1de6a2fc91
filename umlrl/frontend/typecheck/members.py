"""Type-check the member that follows a dot or an arrow."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import NoReturn

from umlrl.frontend.typecheck import dialects, signatures
from umlrl.frontend.typecheck.access import MemberAccess
from umlrl.frontend.typecheck.checker import CheckAborted, TypeChecker
from umlrl.frontend.typecheck.iterators import check_iterator, get_collect_type
from umlrl.frontend.typecheck.navigation import check_navigation
from umlrl.frontend.typecheck.signatures import COLLECTION_OPERATIONS, ITERATORS, OPERATION_SYNONYMS
from umlrl.frontend.typecheck.states import find_state
from umlrl.frontend.typecheck.symbols import UnresolvedType
from umlrl.ir.model import expressions as ocl
from umlrl.ir.model.expressions import Expression
from umlrl.ir.model.metamodel import Class, Operation
from umlrl.ir.model.statements import Invocation
from umlrl.ir.model.text import Soil
from umlrl.ir.model.types import BOOLEAN, VOID, CollectionType, TupleType, Type, get_element_type
from umlrl.runtime.storage.errors import suggest_name

TYPE_TESTS = ("oclIsKindOf", "oclIsTypeOf", "oclAsType")
STATE_TESTS = ("oclIsInState", "oclInState")
_TYPE_FILTERS = ("selectByKind", "selectByType")
ARROW_OPERATIONS = (*COLLECTION_OPERATIONS, *ITERATORS, *_TYPE_FILTERS, *dialects.BULK_OPERATIONS)

# Operations of other languages that modelers often try.
_UNSUPPORTED_OPERATION_HINTS = {
    "oclType": "It can only be compared, as in `a.oclType() = b.oclType()`.",
    "length": "Write `size()`.",
    "contains": "Write `xs->includes(x)`, or `text.indexOf(part) > 0`.",
    "avg": "Write `xs->sum() / xs->size()`.",
    "shuffle": "Queries are deterministic. For randomness, use `@Draw` or `@Event`.",
    "rand": "Queries are deterministic. For randomness, use `@Draw` or `@Event`.",
}
_ITERATOR_REWRITES = {"count": "select(...)->size()"} | {
    name: f"collect(...)->{name}()" for name in ("sum", "min", "max")
}


def list_member_names(checker: TypeChecker, owner: Type) -> list[str]:
    """Return all names that may follow a dot after a single value of type `owner`."""
    names = [*signatures.list_scalar_operations(owner), *TYPE_TESTS]
    names += [synonym for synonym, name in OPERATION_SYNONYMS.items() if name in names]
    if isinstance(owner, Class):
        return [*names, *STATE_TESTS, *checker.symbols.get_features(owner).list_names()]
    return [*names, *dict(owner.parts)] if isinstance(owner, TupleType) else names


def check_dot(source: Expression, member: MemberAccess) -> Expression:
    """Check `source.member`."""
    owner, name, location = source.type, member.name, member.location
    if isinstance(owner, CollectionType):
        return _check_implicit_collect(source, owner, member)
    if isinstance(owner, TupleType) and member.is_feature_of(owner):
        return ocl.TuplePart(source, name, type=dict(owner.parts)[name], location=location)
    if isinstance(owner, Class) and member.is_feature_of(owner):
        return _check_feature(source, owner, member)
    if name in TYPE_TESTS:
        return _check_type_call(source, member)
    if name in STATE_TESTS and isinstance(owner, Class):
        state = find_state(member.checker, owner, member.get_single_argument("a state"))
        return ocl.InState(source, state, member.at_pre, type=BOOLEAN, location=location)
    if OPERATION_SYNONYMS.get(name, name) not in signatures.list_scalar_operations(owner):
        _report_unknown_member(owner, member)
    return _check_scalar_call(source, member)


def _check_feature(source: Expression, owner: Class, member: MemberAccess) -> Expression:
    features, at_pre = member.checker.symbols.get_features(owner), member.at_pre
    if member.call:
        return _check_operation_call(source, features.operations[member.name], member)
    if field := features.attributes.get(member.name):
        if member.brackets:
            hint = "Select an element with `->at(index)`."
            member.checker.raise_error(
                member.brackets[0], f"`{member.name}` has no qualifier", hint
            )
        return ocl.AttributeRead(source, field, at_pre, type=field.type, location=member.location)
    navigation = check_navigation(source, member)
    return replace(navigation, at_pre=True) if at_pre else navigation


def _check_operation_call(
    source: Expression, operation: Operation, member: MemberAccess
) -> Expression:
    arguments = member.check_arguments(operation)
    result, location = operation.result or VOID, member.location
    if member.is_action and not operation.is_query:
        return Invocation(source, operation, arguments, type=result, location=location)
    # UML tools leave `isQuery` unset by default, so an operation with a result counts as a query.
    acts_as_query = operation.result and not isinstance(operation.body, Soil)
    if not (operation.is_query or (acts_as_query and not member.checker.is_use)):
        hint = "In SOIL, call it as a statement or assign its result: `x := ...`."
        member.raise_error(f"`{operation}` is not a query, so OCL can't call it", hint)
    return ocl.QueryCall(
        source, operation, arguments, member.at_pre, type=result, location=location
    )


def _check_implicit_collect(
    source: Expression, owner: CollectionType, member: MemberAccess
) -> Expression:
    """Desugar `xs.a` to `xs->collect(x | x.a)`."""
    checker, is_nested = member.checker, isinstance(owner.element, CollectionType)
    is_arrow_operation = member.name in ARROW_OPERATIONS
    if is_arrow_operation and member.name not in list_member_names(checker, owner.element):
        if member.name in ITERATORS:
            return check_arrow(source, member)
        if not is_nested:
            hint = f"An operation on the collection follows an arrow: `->{member.name}`."
            member.raise_error(f"{owner.element} has no `{member.name}`", hint)
    with checker.open_scope():
        variable = checker.make_variable("each", owner.element, member.token)
        check = check_arrow if is_nested and is_arrow_operation else check_dot
        body = check(variable, replace(member, is_action=False))
    result = get_collect_type(owner, body.type)
    loop = ocl.Loop("collect", source, (variable,), body, type=result, location=member.location)
    return loop if checker.is_use else dialects.flatten_fully(loop)


def _check_type_call(source: Expression, member: MemberAccess) -> Expression:
    checker, argument = member.checker, member.get_single_argument("a type")
    target = checker.resolve_type(argument)
    result: Type = BOOLEAN
    if member.name == "oclAsType":
        result = target
        if checker.is_use and not target.conforms_to(source.type):
            hint = "It needs no cast." if source.type.conforms_to(target) else ""
            checker.raise_error(argument, f"{target} is not a subtype of {source.type}", hint)
    elif member.name in _TYPE_FILTERS:
        assert isinstance(source.type, CollectionType)
        result = CollectionType(source.type.kind, target)
    return ocl.TypeCall(member.name, source, target, type=result, location=member.location)


def _check_scalar_call(source: Expression, member: MemberAccess) -> Expression:
    checker, name = member.checker, OPERATION_SYNONYMS.get(member.name, member.name)
    dialects.reject_in_use_dialect(member)
    if name == "oclIsNew" and not checker.scope.is_postcondition:
        member.raise_error("`oclIsNew` is only allowed in a postcondition")
    operands = (source, *checker.check_each(checker.check_expression, member.get_arguments()))
    result = signatures.infer_scalar_result(name, [operand.type for operand in operands])
    if result is None or member.brackets:
        forms = " or ".join(signatures.format_scalar_signatures(name, source.type)) or f"`{name}()`"
        _report_wrong_operands(member, operands, f"It is written {forms}.")
    return ocl.StandardCall(name, operands, type=result, location=member.location)


def _report_wrong_operands(
    member: MemberAccess, operands: Sequence[Expression], hint: str
) -> NoReturn:
    source, *arguments = (str(operand.type) for operand in operands)
    member.raise_error(f"{source} has no operation `{member.name}({', '.join(arguments)})`", hint)


def _report_unknown_member(owner: Type, member: MemberAccess) -> NoReturn:
    if signatures.is_unresolved(owner):
        raise CheckAborted
    name, symbols = member.name, member.checker.symbols
    hint = _UNSUPPORTED_OPERATION_HINTS.get(name) if member.call else None
    hint = hint or symbols.suggest_name(name, list_member_names(member.checker, owner))
    if isinstance(owner, Class):
        features = symbols.get_features(owner)
        classes = symbols.limit_candidates(symbols.model.classifiers)
        subclasses = (cls for cls in classes if cls.conforms_to(owner))
        if name in features.operations:
            hint = f"It is an operation: write `{name}()`."
        elif features.has_property(name):
            hint = "It is a property: leave out the parentheses."
        elif subclass := next(filter(member.is_feature_of, subclasses), None):
            hint = f"{subclass} has one: write `.oclAsType({subclass}).{name}`."
    member.raise_error(
        f"{owner} has no {'operation' if member.call else 'property'} `{name}`", hint
    )


def check_arrow(source: Expression, member: MemberAccess) -> Expression:
    """Check `source->member`, converting a single value to a collection where that is allowed."""
    checker, name, owner = member.checker, member.name, source.type
    if name in TYPE_TESTS:
        return _check_type_call(source, member)
    if not isinstance(owner, CollectionType):
        can_convert = isinstance(owner, Class) or owner is VOID or not checker.is_use
        prefers_collection = can_convert and name in ARROW_OPERATIONS
        if not prefers_collection and name in list_member_names(checker, owner):
            checker.add_warning(member.token, "`->` on a single value", f"Write `.{name}`.")
            return check_dot(source, member)
        if name in ARROW_OPERATIONS:
            source = _convert_to_collection(source, member)
    if name in ITERATORS:
        return check_iterator(source, member)
    if name in _TYPE_FILTERS:
        return _check_type_call(source, member)
    if OPERATION_SYNONYMS.get(name, name) in signatures.UNIVERSAL_OPERATIONS:
        return _check_scalar_call(source, member)
    if name in dialects.BULK_OPERATIONS:
        return _check_bulk_call(source, member)
    if name not in COLLECTION_OPERATIONS:
        is_feature = member.is_feature_of(get_element_type(source.type))
        hint = f"Write `.{name}`." if is_feature else _UNSUPPORTED_OPERATION_HINTS.get(name, "")
        hint = hint or suggest_name(name, ARROW_OPERATIONS)
        member.raise_error(f"collections have no operation `{name}`", hint)
    return _check_collection_call(source, member)


def _convert_to_collection(source: Expression, member: MemberAccess) -> Expression:
    if isinstance(source.type, UnresolvedType):
        raise CheckAborted
    if source.type is VOID:
        bag = CollectionType("Bag", VOID)
        if member.name in _TYPE_FILTERS:
            return replace(source, type=bag)
        return ocl.CollectionLiteral((), type=bag, location=source.location)
    is_property = isinstance(source, ocl.Navigation | ocl.AttributeRead)
    if member.checker.is_use and not (is_property and member.name in COLLECTION_OPERATIONS):
        message = f"`->{member.name}` needs a collection, but this is a single {source.type}"
        member.raise_error(message, "Write `.oclAsSet()` or `Set{...}` to make one.")
    return dialects.wrap_in_set(source)


def _check_collection_call(source: Expression, member: MemberAccess) -> Expression:
    checker, owner, name = member.checker, source.type, member.name
    assert isinstance(owner, CollectionType)
    if name in _ITERATOR_REWRITES and _has_body(member):
        hint = f"Write `->{_ITERATOR_REWRITES[name]}`."
        member.raise_error(f"`{name}` is not an iterator", hint)
    check = partial(checker.check_expression, type_hint=owner.element)
    arguments = checker.check_each(check, member.get_arguments())
    result = signatures.infer_collection_result(name, owner, [node.type for node in arguments])
    if result is None and name == "union" and len(arguments) == 1 and not checker.is_use:
        return _check_bulk_call(source, member)
    if result is None:
        kinds, roles, _ = COLLECTION_OPERATIONS[name]
        if owner.kind not in kinds:
            hint = f"Convert it with `->as{kinds[0]}()` first."
        elif name in ("sum", "min", "max") and not arguments:
            hint = "The elements must be numbers."
        elif name == "union" and len(arguments) == 1:
            hint = f"Convert its argument with `->as{owner.kind}()`."
        else:
            hint = f"It is written `->{name}({', '.join(roles)})`."
        _report_wrong_operands(member, (source, *arguments), hint)
    call = ocl.StandardCall(
        f"->{name}", (source, *arguments), type=result, location=member.location
    )
    return dialects.flatten_fully(call) if name == "flatten" and not checker.is_use else call


def _has_body(member: MemberAccess) -> bool:
    if member.call is None or member.call.children[0] is None:
        return False
    return member.call.kind == "iteration" or member.name != "count"


def _check_bulk_call(source: Expression, member: MemberAccess) -> Expression:
    dialects.reject_in_use_dialect(member)
    other = member.checker.check_expression(member.get_single_argument("a collection"))
    call = dialects.desugar_bulk_operation(member.name, source, other, member.location)
    if call is None:
        _report_wrong_operands(member, (source, other), "")
    return call
