"""Build the ends of associations from the syntax tree of a USE file."""

from collections.abc import Sequence
from dataclasses import replace

from umlrl.frontend.readers.notations.parsed_file import ParsedFile
from umlrl.frontend.syntax.tree import SyntaxNode
from umlrl.frontend.typecheck.symbols import UnresolvedType
from umlrl.ir.diagnostics import Diagnostics
from umlrl.ir.model.metamodel import Association, AssociationEnd, Class, Multiplicity, Parameter
from umlrl.ir.model.naming import get_default_role
from umlrl.runtime.storage.errors import suggest_name

_MAX_BOUND_DIGITS = 18


def add_association_ends(
    end_nodes: dict[Association, Sequence[SyntaxNode]], file: ParsedFile
) -> None:
    """Add to each association the ends in its `end_nodes`, and to the classes their roles."""
    for association, nodes in end_nodes.items():
        association.ends = [_build_end(association, node, file) for node in nodes]
        _check_role_names(association, file.diagnostics)
        association.register_roles()
    refinements = []
    for association, nodes in end_nodes.items():
        if association.link_class:
            _inherit_ends(association, association.link_class, file.diagnostics)
        for end, node in zip(association.ends, nodes, strict=False):
            for modifier in node.children[4:]:
                if modifier.kind == "derivation":
                    _add_derivation(end, modifier, file)
                elif modifier.kind in ("subsets", "redefines"):
                    refinements.append((end, modifier))
    for end, modifier in refinements:
        _resolve_refinement(end, modifier, file)
    for end, _ in refinements:
        end.redefines += _list_inherited_redefinitions(end)


def _build_end(association: Association, node: SyntaxNode, file: ParsedFile) -> AssociationEnd:
    annotations, class_name, ranges, role, *modifiers = node.children
    name = role.value if role else get_default_role(class_name.value.rpartition("#")[2])
    end = AssociationEnd(name, association, file.resolve_class(class_name))
    end.multiplicity = Multiplicity(tuple(_parse_range(child, file) for child in ranges.children))
    file.annotate_element(end, role or class_name, annotations)
    for modifier in modifiers:
        end.ordered |= modifier.kind == "ordered"
        end.union |= modifier.kind == "union"
        if modifier.kind == "qualifier":
            end.qualifiers = file.resolve_parameters(modifier.children[0])
    return end


def _parse_range(node: SyntaxNode, file: ParsedFile) -> tuple[int, int | None]:
    first, last = node.children
    lower, upper = (
        None if bound.value == "*" else int(bound.value.lstrip("0")[:_MAX_BOUND_DIGITS] or 0)
        for bound in (first, last or first)
    )
    if (lower is None and last) or (upper is not None and (lower or 0) > upper):
        message = f"the multiplicity `{file.source.get_text(node)}` allows no number"
        file.report_error(node, message, "The lower bound comes first.")
    return lower or 0, upper


def _check_role_names(association: Association, diagnostics: Diagnostics) -> None:
    for index, end in enumerate(association.ends):
        for earlier in association.ends[:index]:
            is_ambiguous = len(association.ends) > 2 or earlier.participant is end.participant
            if earlier.name == end.name and is_ambiguous:
                message = f"two ends of `{association}` have the role `{end}`"
                diagnostics.add_error(end.location, message, "Tell them apart with `role name`.")


def _inherit_ends(association: Association, cls: Class, diagnostics: Diagnostics) -> None:
    """Copy the ends that the association class `cls` inherits, or check its own against them."""
    ancestors = (ancestor.association for ancestor in reversed(cls.get_linearization()[:-1]))
    inherited = next((ancestor.ends for ancestor in ancestors if ancestor and ancestor.ends), [])
    if not association.ends:
        association.ends = [replace(end, association=association) for end in inherited]
    if not association.ends:
        diagnostics.add_error(cls.location, f"`{cls}` has no ends", "List them after `between`.")
    elif inherited and not _are_conforming_ends(association.ends, inherited):
        message = f"the ends of `{cls}` don't match those that it inherits"
        diagnostics.add_error(cls.location, message)
        cls.parents.clear()
    for end, general in zip(association.ends, inherited, strict=False):
        # An end that repeats its parent's adds no role: the parent's role sees the links of both.
        for roles in (near_end.participant.roles for near_end in inherited):
            if end.name == general.name and end in roles and general in roles:
                roles.remove(end)


def _add_derivation(end: AssociationEnd, node: SyntaxNode, file: ParsedFile) -> None:
    parameter_list, expression = node.children
    end.derivation = file.source.make_ocl(expression)
    parameters = parameter_list.children if parameter_list else ()
    if (len(parameters) if parameter_list else 1) != len(end.other_ends):
        message = f"`{end}` must be derived from one parameter for each other end"
        file.report_error(parameter_list or node, message)
    for parameter, other_end in zip(parameters, end.other_ends, strict=False):
        name = file.source.get_text(parameter).partition(":")[0].strip()
        end.derivation_parameters.append(Parameter(name, other_end.participant))


def _resolve_refinement(end: AssociationEnd, node: SyntaxNode, file: ParsedFile) -> None:
    """Resolve `subsets r` or `redefines r` among the roles of the other ends' classes."""
    name, arity = node.children[0].value, len(end.association.ends)
    classes = [cls for other in end.other_ends for cls in other.participant.get_linearization()]
    roles = [
        role
        for cls in classes
        for role in cls.roles
        if role.association is not end.association and len(role.association.ends) == arity
    ]
    if matches := [role for role in roles if role.name == name and not role.refines(end)]:
        (end.subsets if node.kind == "subsets" else end.redefines).append(matches[-1])
    elif not any(isinstance(cls, UnresolvedType) for cls in classes):
        message = f"there is no role `{name}` that `{end}` could refine"
        hint = suggest_name(name, {role.name for role in roles} - {name})
        file.report_error(node.children[0], message, hint)


def _list_inherited_redefinitions(end: AssociationEnd) -> list[AssociationEnd]:
    """Return the ancestors' redefinitions of the roles that `end` redefines. It overrides them."""
    if len(end.association.ends) != 2:
        return []
    return [
        role
        for ancestor in end.opposite.participant.get_linearization()[:-1]
        for role in ancestor.roles
        if set(role.redefines) & set(end.redefines)
        and end.participant.conforms_to(role.participant)
        and not (end.refines(role) or role.refines(end))
    ]


def _are_conforming_ends(ends: list[AssociationEnd], inherited: list[AssociationEnd]) -> bool:
    return len(ends) == len(inherited) and all(
        end.participant.conforms_to(general.participant)
        or isinstance(end.participant, UnresolvedType)
        for end, general in zip(ends, inherited, strict=True)
    )
