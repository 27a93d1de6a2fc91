"""Type-check a name without a source: a variable, a feature of `self`, a literal or a type."""

from dataclasses import replace
from typing import NoReturn

from umlrl.frontend.syntax.tree import SyntaxNode, get_bare_path
from umlrl.frontend.typecheck import signatures
from umlrl.frontend.typecheck.access import MemberAccess
from umlrl.frontend.typecheck.checker import CheckAborted, TypeChecker
from umlrl.frontend.typecheck.members import (
    ARROW_OPERATIONS,
    check_arrow,
    check_dot,
    list_member_names,
)
from umlrl.frontend.typecheck.symbols import look_up_name
from umlrl.ir.diagnostics import SourceLocation
from umlrl.ir.model import expressions as ocl
from umlrl.ir.model.expressions import Expression
from umlrl.ir.model.metamodel import Class, Enumeration
from umlrl.ir.model.types import BOOLEAN, STRING, VOID, CollectionType, Type
from umlrl.runtime.storage.errors import suggest_name


def check_bare_name(
    checker: TypeChecker, syntax: SyntaxNode, type_hint: Type | None, is_action: bool
) -> Expression:
    """Resolve and check a `feature` node that has no source expression.

    Args:
        checker: The current scope.
        syntax: The node.
        type_hint: The enumeration to prefer for a literal that several have.
        is_action: Whether it may call an operation that is not a query.
    """
    path, brackets, at_pre, call = syntax.children
    tokens = path.children
    if (
        len(tokens) == 1
        and not (call or brackets or at_pre)
        and (variable := checker.find_variable(tokens[0]))
    ):
        return variable
    member = MemberAccess.from_syntax(checker, syntax)
    member.is_action = is_action
    if len(tokens) > 1:
        return _check_constructor_call(member) or _check_qualified_member(tokens[-2], member)
    if at_pre and not (call or brackets) and (variable := checker.find_variable(member.token)):
        return variable
    return (
        _check_implicit_feature(member)
        or _check_constructor_call(member)
        or _check_builtin_name(member)
        or _check_implicit_library_call(member)
        or _check_bare_literal(member, type_hint)
    )


def _check_implicit_feature(member: MemberAccess) -> Expression | None:
    for source in reversed(member.checker.implicit_sources):
        if member.is_feature_of(source.type) and not _find_data_type(member):
            return check_dot(replace(source, location=member.location), member)
    return None


def _check_implicit_library_call(member: MemberAccess) -> Expression | None:
    for variable in reversed(member.checker.implicit_sources):
        source = replace(variable, location=member.location)
        if isinstance(source.type, CollectionType):
            if member.name in ARROW_OPERATIONS:
                return check_arrow(source, member)
        elif member.name in list_member_names(member.checker, source.type):
            return check_dot(source, member)
    return None


def _find_data_type(member: MemberAccess) -> Class | None:
    """Return the data type whose constructor `member` calls, or None."""
    cls = look_up_name(member.checker.symbols.types, member.name) if member.call else None
    return cls if isinstance(cls, Class) and cls.kind == "dataType" else None


def _check_constructor_call(member: MemberAccess) -> Expression | None:
    if (cls := _find_data_type(member)) is None:
        return None
    if cls.abstract:
        member.raise_error(f"`{cls}` is abstract")
    constructor = cls.get_constructor()

    names = [parameter.name for parameter in constructor.parameters]
    arguments = dict(zip(names, member.check_arguments(constructor), strict=True))
    fields = cls.get_all_attributes().values()
    parts = tuple(
        arguments.get(field.name) or ocl.Constant(None, type=field.type) for field in fields
    )
    return ocl.TupleLiteral(parts, type=cls, location=member.location)


def _check_builtin_name(member: MemberAccess) -> Expression | None:
    if member.name == "invalid" and not member.call:
        return ocl.Constant(None, type=VOID, location=member.location)
    if member.name not in ("oclUndefined", "oclEmpty"):
        return None
    checker, argument = member.checker, member.get_single_argument("a type")
    if member.name == "oclEmpty":
        return checker.make_empty_collection(argument, member.location)
    return ocl.Constant(None, type=checker.resolve_type(argument), location=member.location)


def _check_bare_literal(member: MemberAccess, type_hint: Type | None) -> Expression:
    checker = member.checker
    if member.call or member.name not in checker.symbols.literals:
        _report_unknown_name(member)
    literal = check_literal(checker, member.token, type_hint, member.location)
    if checker.is_use:
        hint = f"Write `{literal.type}::{member.name}`."
        member.raise_error(f"the literal `{member.name}` needs its enumeration", hint)
    return literal


def check_literal(
    checker: TypeChecker, token: SyntaxNode, type_hint: Type | None, location: SourceLocation
) -> Expression:
    """Resolve a literal without its enumeration, preferring the enumeration `type_hint`."""
    literals = checker.symbols.literals
    matches = literals.get(token.value, [])
    matches = [match for match in matches if match.enumeration is type_hint] or matches
    if not matches:
        hint = checker.symbols.suggest_name(token.value, literals)
        checker.raise_error(token, f"no enumeration has a literal `{token.value}`", hint)
    if len(matches) > 1:
        forms = " or ".join(f"`{match.enumeration}::{match}`" for match in matches)
        message = f"several enumerations have a literal `{token.value}`"
        checker.raise_error(token, message, f"Write {forms}.")
    return ocl.Constant(matches[0], type=matches[0].enumeration, location=location)


def _report_unknown_name(member: MemberAccess) -> NoReturn:
    """Report `member`. The script runner matches the message, and the XMI resolver the hint."""
    checker, name, context = member.checker, member.name, member.checker.scope.context
    if any(signatures.is_unresolved(source.type) for source in checker.implicit_sources):
        raise CheckAborted
    limit = checker.symbols.limit_candidates
    candidates = [*checker.list_visible_names(), *limit(checker.symbols.literals)]
    candidates += ["true", "false", "null"]
    for source in checker.implicit_sources:
        candidates += limit(list_member_names(checker, source.type))
    hint = suggest_name(name, candidates) or suggest_name(name, limit(checker.symbols.types))
    if context and member.is_feature_of(context):
        hint = f"SOIL has no implicit self: write `self.{name}`."
    elif name == "result":
        hint = "Only the postconditions and the body of an operation with a result type have it."
    elif isinstance(checker.symbols.types.get(name), Class):
        hint = f"It is a class. Its objects are `{name}.allInstances()`."
    elif name in checker.symbols.types:
        hint = "It is a type, not a value."
    elif member.call and name in ("min", "max"):
        hint = f"It follows its operand: write `a.{name}(b)` or `xs->{name}()`."
    elif member.call and name in ARROW_OPERATIONS:
        hint = f"It follows a collection: write `xs->{name}(...)`."
    elif member.call and name in signatures.list_scalar_operations(VOID):
        hint = f"It follows its operand: write `x.{name}(...)`."
    member.raise_error(f"unknown {'operation' if member.call else 'name'} `{name}`", hint)


def check_static_member(source: SyntaxNode, member: MemberAccess) -> Expression | None:
    """Check `Type.member` if `source` names a type, and otherwise return None."""
    if not (tokens := get_bare_path(source)):
        return None
    checker, token = member.checker, tokens[-1]
    owner = look_up_name(checker.symbols.types, token.value)
    if member.name in ("allInstances", "byUseId") and (owner or not checker.find_variable(token)):
        return _check_qualified_member(token, member)
    if isinstance(owner, Enumeration) and member.name in map(str, owner.literals):
        return _check_qualified_member(token, member)
    return None


def _check_qualified_member(token: SyntaxNode, member: MemberAccess) -> Expression:
    checker, location = member.checker, member.location
    owner = checker.resolve_type(token)
    set_type = CollectionType("Set", owner)
    if isinstance(owner, Enumeration):
        return _check_enumeration_member(owner, member)
    if owner is BOOLEAN and member.name == "allInstances":
        items = tuple(
            ocl.Constant(value, type=BOOLEAN, location=location) for value in (False, True)
        )
        return ocl.CollectionLiteral(items, type=set_type, location=location)
    if not isinstance(owner, Class):
        checker.raise_error(token, f"`{owner}` is not a class")
    if member.name == "byUseId":
        name = checker.check_as_type(member.get_single_argument("a name"), STRING, "the name")
        return ocl.NamedObject(name, member.at_pre, type=owner, location=location)
    extent = ocl.AllInstances(owner, member.at_pre, type=set_type, location=location)
    if member.name == "allInstances" and not member.get_arguments():
        return extent
    if checker.implicit_sources and checker.implicit_sources[0].type.conforms_to(owner):
        return check_dot(replace(checker.implicit_sources[0], location=location), member)
    # A static feature has the same value for all objects of its class, so any object serves.
    with checker.open_scope():
        variable = checker.make_variable("each", owner, token)
    true = ocl.Constant(True, type=BOOLEAN, location=location)
    any_object = ocl.Loop("any", extent, (variable,), true, type=owner, location=location)
    return check_dot(any_object, member)


def _check_enumeration_member(owner: Enumeration, member: MemberAccess) -> Expression:
    location = member.location
    literals = {
        str(item): ocl.Constant(item, type=owner, location=location) for item in owner.literals
    }
    if member.name == "allInstances":
        items = tuple(literals.values())
        return ocl.CollectionLiteral(items, type=CollectionType("Set", owner), location=location)
    if member.name not in literals or member.call:
        hint = suggest_name(member.name, literals) or f"Its literals are {', '.join(literals)}."
        member.raise_error(f"{owner} has no literal `{member.name}`", hint)
    return literals[member.name]
