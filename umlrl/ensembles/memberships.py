"""Restrict the links of dynamic roles: to their possible members, and to formation as a writer."""

from collections import defaultdict
from collections.abc import Iterable, Mapping

from umlrl.analysis.behaviors import Behavior
from umlrl.analysis.dependencies import CallGraph, get_written_feature
from umlrl.analysis.footprints import Footprint, FootprintAnalyzer
from umlrl.analysis.layout import LinkCandidates
from umlrl.analysis.links import get_stored_end
from umlrl.analysis.objects import ObjectTable
from umlrl.ensembles.declarations import Ensembles
from umlrl.interpreter.values import Object
from umlrl.ir.diagnostics import Diagnostics
from umlrl.ir.model.metamodel import Association, AssociationEnd
from umlrl.ir.model.statements import SetRole
from umlrl.ir.model.types import VOID


def find_member_candidates(
    ensembles: Ensembles, objects: ObjectTable, footprints: FootprintAnalyzer
) -> Mapping[Association, LinkCandidates]:
    """Return the possible links of each dynamic role, so that no variable covers any other."""
    candidates: dict[Association, dict[AssociationEnd, dict[Object, list[Object]]]] = {
        association: {end: defaultdict(list) for end in association.ends}
        for association in ensembles.ends
    }
    for obj in (obj for obj in objects.all if obj.cls in ensembles.types):
        for role in ensembles.types[obj.cls].roles:
            by_end, end = candidates[role.end.association], role.end
            possible = footprints.find_possible_elements(objects.pools.lower_tree(role.among), obj)
            members = possible.union(objects.graph.get_linked_objects(obj, end))
            by_end[end][obj] = sorted(members, key=objects.indices.__getitem__)
            for member in members:
                by_end[end.opposite][member].append(obj)
    return candidates


def get_formation_writes(
    ensembles: Ensembles, objects: ObjectTable, candidates: Mapping[Association, LinkCandidates]
) -> Footprint:
    """Return the footprint of the formation event: all flags, and all possible links."""
    footprint: Footprint = defaultdict(set)
    for cls, flag in ensembles.flags.items():
        footprint[flag].update(objects.get_instances(cls))
    for association, by_end in candidates.items():
        partners = by_end[get_stored_end(association)]
        footprint[association].update(obj for obj in partners if partners[obj])
    return footprint


def check_ensemble_writes(
    behaviors: Iterable[Behavior],
    ensembles: Ensembles,
    call_graph: CallGraph,
    diagnostics: Diagnostics,
) -> None:
    """Report a write to a flag or a dynamic role, which the next tick would overwrite."""
    managed = {*ensembles.ends, *ensembles.flags.values()}
    for node in call_graph.walk_with_callees(*(behavior.effect for behavior in behaviors)):
        # Destroying a pooled object clears its roles.
        is_clear = isinstance(node, SetRole) and node.value.type is VOID
        if (feature := get_written_feature(node)) in managed and not is_clear:
            message = f"`{feature}` is set as ensembles form, so no operation may write it"
            hint = "Write an attribute that the situation or the role reads."
            diagnostics.add_error(node.location, message, hint)
