"""Check an object graph against the multiplicities, compositions and subsets of its model."""

from collections import Counter
from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter
from itertools import product

from umlrl.interpreter.graph import ObjectGraph
from umlrl.interpreter.navigation import Navigator
from umlrl.interpreter.values import Object
from umlrl.ir.diagnostics import SourceLocation
from umlrl.ir.model.metamodel import Association, AssociationEnd

type StructureViolation = tuple[SourceLocation, str]


def iter_structure_violations(navigator: Navigator) -> Iterator[StructureViolation]:
    """Yield the location of each structural constraint that the graph violates, with a message."""
    associations = navigator.graph.model.associations
    for association in associations:
        for far in association.ends:
            yield from _check_multiplicity(navigator, far)
            yield from _check_subsets(navigator, far)
    yield from _check_shared_parts(navigator.graph)
    yield from _check_part_cycles(navigator.graph)


def _check_multiplicity(navigator: Navigator, far: AssociationEnd) -> Iterator[StructureViolation]:
    if far.multiplicity.ranges == ((0, None),):
        return
    graph, far_index = navigator.graph, far.index
    near, *others = far.other_ends
    for obj in graph.get_instances(near.participant):
        counts: Counter[tuple[tuple[Object, ...], object]] = Counter()
        for link in navigator.get_links(obj, near):
            objects = link.participants[:far_index] + link.participants[far_index + 1 :]
            counts[objects, link.qualifiers[near.index] if link.qualifiers else ()] += 1
        if others and 0 not in far.multiplicity:
            for objects in product(*(graph.get_instances(end.participant) for end in others)):
                counts.setdefault(((obj, *objects), ()), 0)
        for count in counts.values() if counts or others else [0]:
            if count not in far.multiplicity:
                message = f"`{obj}.{far}` has {count} objects, but must have {far.multiplicity}"
                yield far.location, message
                break


def _check_subsets(navigator: Navigator, far: AssociationEnd) -> Iterator[StructureViolation]:
    for general in far.subsets if len(far.association.ends) == 2 else ():
        for obj in navigator.graph.get_instances(far.opposite.participant):
            if not _find_targets(navigator, obj, far) <= _find_targets(navigator, obj, general):
                yield far.location, f"`{obj}.{far}` is not a subset of `{obj}.{general}`"


def _find_targets(navigator: Navigator, obj: Object, far: AssociationEnd) -> set[Object]:
    return {link.participants[far.index] for link in navigator.get_links(obj, far.opposite)}


def _iter_whole_part_links(graph: ObjectGraph) -> Iterator[tuple[Association, Object, Object]]:
    for association in graph.model.associations:
        if association.kind != "association":
            for whole, part, *_ in graph.get_link_tuples(association):
                yield association, whole, part


def _check_shared_parts(graph: ObjectGraph) -> Iterator[StructureViolation]:
    first_owners: dict[Object, tuple[Association, Object]] = {}
    for association, whole, part in _iter_whole_part_links(graph):
        if association.kind != "composition":
            continue
        other, owner = first_owners.setdefault(part, (association, whole))
        is_related = any(
            end.refines(other_end) or other_end.refines(end)
            for end, other_end in zip(association.ends, other.ends, strict=False)
        )
        if owner is not whole or not is_related:
            yield association.location, f"`{part}` is a part twice, of `{owner}` and of `{whole}`"


def _check_part_cycles(graph: ObjectGraph) -> Iterator[StructureViolation]:
    sorter: TopologicalSorter[Object] = TopologicalSorter()
    locations = {}
    for association, whole, part in _iter_whole_part_links(graph):
        sorter.add(part, whole)
        locations[part] = association.location
    try:
        sorter.prepare()
    except CycleError as error:
        part = error.args[1][0]
        yield locations[part], f"`{part}` is a part of itself"
