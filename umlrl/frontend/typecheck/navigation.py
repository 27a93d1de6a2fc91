"""Type-check navigation along associations."""

from umlrl.frontend.syntax.tree import SyntaxNode
from umlrl.frontend.typecheck.access import MemberAccess
from umlrl.frontend.typecheck.checker import TypeChecker
from umlrl.ir.model.expressions import Expression, Navigation
from umlrl.ir.model.metamodel import Association, AssociationEnd, Class
from umlrl.ir.model.types import CollectionType, Type


def check_navigation(source: Expression, member: MemberAccess) -> Navigation:
    """Check `source.name[role][keys]`, where `role` selects the near end if it is ambiguous."""
    assert isinstance(source.type, Class)
    features, location = member.checker.symbols.get_features(source.type), member.location
    if far := features.link_ends.get(member.name):
        _check_optional_keys(member, None, member.brackets)
        return Navigation(source, None, far, type=far.participant, location=location)
    far = features.roles.get(member.name)
    association = far.association if far else features.link_classes[member.name]
    near, brackets = _find_near_end(member, source.type, association, far)
    keys = _check_optional_keys(member, near, brackets)
    if far:
        target_class = _find_target_class(source.type, far)
        result = far.get_navigation_type(near, target_class, keyed=bool(keys))
    else:
        result = _get_link_object_type(near, bool(keys))
    return Navigation(source, near, far, keys, type=result, location=location)


def _get_link_object_type(near: AssociationEnd, keyed: bool) -> Type:
    link_class = near.association.link_class
    assert link_class is not None
    if len(near.association.ends) > 2:
        return CollectionType("Set", link_class)
    result = near.opposite.get_navigation_type(near, link_class, keyed=keyed)
    if isinstance(result, CollectionType) and not near.qualifiers:
        return CollectionType("OrderedSet" if result.is_ordered else "Set", link_class)
    return result


def _find_target_class(cls: Class, far: AssociationEnd) -> Class:
    """Return the class at `far`, narrowed by the redefinitions that `cls` has or inherits."""
    target, redefined = far.participant, {far}
    for ancestor in cls.get_linearization():
        for role in ancestor.roles:
            if redefined.intersection(role.redefines):
                redefined.add(role)
                target = role.participant
    return target


def _find_near_end(
    member: MemberAccess, cls: Class, association: Association, far: AssociationEnd | None
) -> tuple[AssociationEnd, list[SyntaxNode]]:
    """Return the end at which `cls` starts, and the brackets that do not select that end."""
    ends = [end for end in association.ends if end is not far and cls.conforms_to(end.participant)]
    if len(ends) == 1:
        return ends[0], member.brackets
    role_name = member.checker.source.get_text(member.brackets[0]) if member.brackets else None
    for end in ends:
        if end.name == role_name:
            return end, member.brackets[1:]
    forms = " or ".join(f"`{member.name}[{end.name}]`" for end in ends)
    member.raise_error(f"{cls} participates in several ends of `{association}`", f"Write {forms}.")


def _check_optional_keys(
    member: MemberAccess, near: AssociationEnd | None, brackets: list[SyntaxNode]
) -> tuple[Expression, ...]:
    if not brackets:
        return ()
    if near is None or not near.qualifiers or len(brackets) > 1:
        member.checker.raise_error(brackets[-1], f"`{member.name}` has no such qualifier")
    return check_keys(member.checker, near, brackets[0])


def check_keys(
    checker: TypeChecker, end: AssociationEnd, keys: SyntaxNode
) -> tuple[Expression, ...]:
    """Check the values in `keys` against the qualifiers of `end`."""
    if len(keys.children) != len(end.qualifiers):
        declarations = ", ".join(qualifier.declaration for qualifier in end.qualifiers)
        checker.raise_error(keys, f"the keys of the end `{end}` are ({declarations})")
    return checker.check_values(keys.children, end.qualifiers, "key")
