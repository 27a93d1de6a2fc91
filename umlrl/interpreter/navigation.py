"""Navigate roles, including those of derived, subsetting and redefining associations."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from itertools import product

from umlrl.interpreter.graph import ObjectGraph
from umlrl.interpreter.values import Link, Object, Value, get_defined_items
from umlrl.ir.model.expressions import Expression
from umlrl.ir.model.metamodel import Association, AssociationEnd

type AlignedEnds = tuple[AssociationEnd, ...]
"""The ends of an association, in the order of the more general ends that they refine."""


class Navigator:
    """Compute the effective links of an object. `evaluate` evaluates the ends' derivations."""

    def __init__(
        self, graph: ObjectGraph, evaluate: Callable[[Expression, dict[str, Value]], Value]
    ) -> None:
        self.graph = graph
        self._evaluate = evaluate
        self._included_closures: dict[Association, list[AlignedEnds]] = {}
        self._redefining: dict[Association, dict[AlignedEnds, None]] = defaultdict(dict)
        self._included: dict[Association, dict[AlignedEnds, None]] = defaultdict(dict)
        roles = (end.association for cls in graph.model.classifiers for end in cls.roles)
        for association in dict.fromkeys([*graph.model.associations, *roles]):
            self._index_association(association)

    def _index_association(self, association: Association) -> None:
        for end in association.ends:
            for general in end.redefines:
                self._redefining[general.association][_align_ends(end, general)] = None
                self._included[general.association][_align_ends(end, general)] = None
            for general in end.subsets:
                if any(general_end.union for general_end in general.association.ends):
                    self._included[general.association][_align_ends(end, general)] = None
        for parent in association.link_class.parents if association.link_class else ():
            if parent.association:
                self._included[parent.association][tuple(association.ends)] = None

    def get_included_associations(self, association: Association) -> list[AlignedEnds]:
        """Return the ends of `association` and of all associations whose links it includes."""
        if association not in self._included_closures:
            self._included_closures[association] = _compute_closure(association, self._included)
        return self._included_closures[association]

    def get_redefining_associations(self, association: Association) -> list[AlignedEnds]:
        """Return the ends of all associations that transitively redefine `association`."""
        if association not in self._redefining:
            return []
        return _compute_closure(association, self._redefining)[1:]

    def is_stored(self, association: Association) -> bool:
        """Return whether the links of `association` change only by insertion and deletion."""
        included = self.get_included_associations(association)
        return not any(end.derivation for ends in included for end in ends)

    def get_links(self, obj: Object, near: AssociationEnd) -> list[Link]:
        """Return the links that have `obj` at `near`, aligned with the association of `near`."""
        included = self.get_included_associations(near.association)
        if len(included) == 1:
            return self._get_own_links(obj, near)
        links: dict[object, Link] = {}
        for ends in included:
            for link in self._get_own_links(obj, ends[near.index]):
                order = [end.index for end in ends]
                participants = tuple(link.participants[index] for index in order)
                keys = tuple(link.qualifiers[index] for index in order) if link.qualifiers else ()
                aligned_link = Link(near.association, participants, keys, link.serial, link.object)
                links.setdefault((participants, keys, link.object), aligned_link)
        return list(links.values())

    def _get_own_links(self, obj: Object, near: AssociationEnd) -> list[Link]:
        derived = next((end for end in (*near.other_ends, near) if end.derivation), None)
        if derived is None:
            return [] if near.association.is_derived else self.graph.get_links_at(obj, near)
        if not obj.cls.conforms_to(near.participant):
            return []
        rows = self._derive_links(obj, near, derived)
        return [Link(near.association, row) for row in rows if row[near.index] is obj]

    def _derive_links(
        self, obj: Object, near: AssociationEnd, derived: AssociationEnd
    ) -> Iterator[tuple[Object, ...]]:
        assert derived.derivation is not None
        others = derived.other_ends
        candidates = [
            [obj] if end is near else self.graph.get_instances(end.participant) for end in others
        ]
        names = [parameter.name for parameter in derived.derivation_parameters]
        index = derived.index
        for sources in product(*candidates):
            variables = {"self": sources[0], **dict(zip(names, sources, strict=False))}
            value = self._evaluate(derived.derivation.expression, variables)
            for target in get_defined_items(value):
                yield *sources[:index], target, *sources[index:]


def _align_ends(end: AssociationEnd, general: AssociationEnd) -> AlignedEnds:
    """Return the ends of the association of `end`, with `end` at the index of `general`."""
    others = end.other_ends
    return (*others[: general.index], end, *others[general.index :])


def _compute_closure(
    association: Association, refinements: dict[Association, dict[AlignedEnds, None]]
) -> list[AlignedEnds]:
    closure = [tuple(association.ends)]
    seen = set(closure)
    for ends in closure:
        for refinement in refinements.get(ends[0].association, ()) if ends else ():
            aligned = tuple(refinement[end.index] for end in ends)
            if aligned not in seen:
                seen.add(aligned)
                closure.append(aligned)
    return closure
