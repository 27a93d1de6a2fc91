"""Check USE's rules for a class and its ancestors."""

from umlrl.frontend.typecheck.signatures import is_assignable
from umlrl.frontend.typecheck.symbols import UnresolvedType
from umlrl.ir.diagnostics import Diagnostics
from umlrl.ir.model.metamodel import MAX_ANCESTORS, AssociationEnd, Attribute, Class, Operation


def add_parent(cls: Class, parent: Class) -> str | None:
    """Make `cls` inherit from `parent`, or return the error message that says why it cannot."""
    ancestors = parent.get_linearization()
    if cls in ancestors:
        return f"`{cls}` would inherit from itself"
    if len(ancestors) > MAX_ANCESTORS:
        return f"`{cls}` would have more than {MAX_ANCESTORS} ancestors"
    if parent.kind != cls.kind and not isinstance(parent, UnresolvedType):
        return f"a {cls.kind} can't inherit from the {parent.kind} `{parent}`"
    if parent not in cls.parents:
        cls.parents.append(parent)
    return None


def check_inheritance(cls: Class, diagnostics: Diagnostics) -> None:
    """Report the own and inherited features of `cls` that share a name but are incompatible."""
    attributes: dict[str, Attribute] = {}
    operations: dict[str, Operation] = {}
    roles: dict[str, AssociationEnd] = {}
    for ancestor in cls.get_linearization():
        for attribute in ancestor.attributes:
            first = attributes.setdefault(attribute.name, attribute)
            _check_attribute(cls, first, attribute, diagnostics)
        for operation in ancestor.operations:
            _check_override(cls, operations.get(operation.name, operation), operation, diagnostics)
            operations[operation.name] = operation
        for role in ancestor.roles:
            _check_role(roles.get(role.name, role), role, diagnostics)
            roles[role.name] = role


def _check_attribute(
    cls: Class, first: Attribute, second: Attribute, diagnostics: Diagnostics
) -> None:
    if first.owner is second.owner:
        return
    if second.owner.conforms_to(first.owner):
        diagnostics.add_error(second.location, f"{second.owner} already inherits `{first}`")
    elif first.type != second.type:
        message = f"{cls} inherits `{first}` and `{second}`, whose types differ"
        diagnostics.add_error(cls.location, message)


def _check_override(
    cls: Class, first: Operation, second: Operation, diagnostics: Diagnostics
) -> None:
    if first.owner is second.owner or _can_override(second, first):
        return
    if second.owner.conforms_to(first.owner):
        message = f"`{second}` does not match `{first}`, which it overrides"
        diagnostics.add_error(second.location, message, f"That is declared as `{first.signature}`.")
    else:
        message = f"{cls} inherits `{first}` and `{second}`, whose signatures differ"
        diagnostics.add_error(cls.location, message)


def _can_override(override: Operation, base: Operation) -> bool:
    """Return whether the parameters of `override` are contravariant and its result covariant."""
    pairs = zip(base.parameters, override.parameters, strict=False)
    has_same_arity = len(base.parameters) == len(override.parameters)
    if not (has_same_arity and all(is_assignable(left.type, right.type) for left, right in pairs)):
        return False
    if base.result and override.result:
        return is_assignable(override.result, base.result)
    return base.result is override.result


def _check_role(first: AssociationEnd, second: AssociationEnd, diagnostics: Diagnostics) -> None:
    is_same_association = first.association is second.association
    if is_same_association or _is_refinement(second, first) or _is_refinement(first, second):
        return
    first, second = sorted((first, second), key=lambda end: end.location.line)
    associations = f"`{first.association}` and `{second.association}`"
    message = f"{associations} both give a class the role `{first}`"
    hint = "Name one of them differently, with `role name`."
    diagnostics.add_error(second.location, message, hint)


def _is_refinement(end: AssociationEnd, general: AssociationEnd) -> bool:
    cls, parent = end.association.link_class, general.association.link_class
    is_subclass = cls and parent and cls is not parent and cls.conforms_to(parent)
    return bool(is_subclass) or end.refines(general)
