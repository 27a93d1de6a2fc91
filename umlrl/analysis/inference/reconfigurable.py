"""Assume actions for a model with only structure and invariants: set its attributes and links."""

from umlrl.analysis.inference.assumed_marks import assume_mark, get_table_name
from umlrl.analysis.inference.literals import contains_object
from umlrl.analysis.inference.samples import ValueSampler
from umlrl.analysis.links import explain_immutability, get_stored_end
from umlrl.analysis.objects import ObjectTable
from umlrl.analysis.reconfigurations import ReconfigurableFeature, is_reconfigurable_by_default
from umlrl.analysis.traversal import iter_attributes
from umlrl.ir.diagnostics import Diagnostics
from umlrl.ir.model.metamodel import Association, Attribute
from umlrl.runtime.core.assumptions import AssumptionKind

_MAX_LINK_COUNT = 2000
"""Each possible link is an action, whose mask evaluates the invariants that read it."""


def assume_reconfigurable(sampler: ValueSampler, diagnostics: Diagnostics) -> None:
    """Mark as `@Reconfigurable` the links and non-default attributes that can be variables."""
    objects, model = sampler.objects, sampler.objects.model
    attributes = (a for a in iter_attributes(model) if _is_settable(a, sampler))
    features: list[ReconfigurableFeature] = list(attributes)
    associations = [a for a in model.associations if _can_relink(a, objects)]
    if sum(_count_pairs(association, objects) for association in associations) <= _MAX_LINK_COUNT:
        features += map(get_stored_end, associations)
    for feature in features:
        message = f"the agent sets `{get_table_name(feature)}`"
        assume_mark(AssumptionKind.ACTION, feature, "Reconfigurable", {}, message, diagnostics)


def _is_settable(attribute: Attribute, sampler: ValueSampler) -> bool:
    if attribute.derivation or is_reconfigurable_by_default(attribute):
        return False
    if "Capacity" in attribute.marks or not sampler.objects.get_instances(attribute.owner):
        return False
    samples = sampler.get_samples(attribute, attribute.type)
    return bool(samples) and not any(map(contains_object, samples))


def _count_pairs(association: Association, objects: ObjectTable) -> int:
    firsts, seconds = (set(objects.get_instances(end.participant)) for end in association.ends)
    return len(firsts) * len(seconds) - len(firsts & seconds)


def _can_relink(association: Association, objects: ObjectTable) -> bool:
    """Return whether changing a single link can preserve the multiplicities of `association`."""
    graph = objects.graph
    if explain_immutability(association, graph.model) or not _count_pairs(association, objects):
        return False
    stored = get_stored_end(association)
    # The marks file could not distinguish the end from a member of the same name.
    cls = stored.opposite.participant
    if sum(member.name == stored.name for member in (*cls.attributes, *cls.roles)) > 1:
        return False
    for end in association.ends:
        bounds, count = end.multiplicity, len(objects.get_instances(end.participant))
        is_replaced = end is stored and bounds.is_to_one and count > 1
        if bounds.lower in (bounds.upper, count) and not is_replaced:
            return False
        owners = objects.get_instances(end.opposite.participant)
        if any(len(graph.get_linked_objects(obj, end)) not in bounds for obj in owners):
            return False
    return True
