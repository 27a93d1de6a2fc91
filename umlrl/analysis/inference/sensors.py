"""Assume inputs: the attributes that a state machine reads, and that nothing sets."""

from umlrl.analysis.encodings import EXTERNALLY_SET_MARKS
from umlrl.analysis.inference.assumed_marks import assume_mark
from umlrl.analysis.inference.literals import describe_values, format_sequence
from umlrl.analysis.inference.samples import ValueSampler
from umlrl.analysis.marks import has_input_or_output
from umlrl.analysis.objects import is_class, is_stored_in_slot
from umlrl.ir.diagnostics import Diagnostics
from umlrl.ir.model.expressions import AttributeRead
from umlrl.ir.model.metamodel import Attribute
from umlrl.ir.model.sites import iter_text_sites
from umlrl.ir.model.statements import SetAttribute
from umlrl.ir.model.text import Ocl, Soil
from umlrl.ir.model.types import INTEGER, REAL
from umlrl.runtime.core.assumptions import AssumptionKind

_MAX_VALUE_COUNT = 10


def assume_sensors(sampler: ValueSampler, diagnostics: Diagnostics) -> None:
    """Mark as `@Input` each attribute on which a UML state machine would otherwise wait forever."""
    model = sampler.objects.model
    if not model.machines or _has_reconfigurable_default(sampler):
        return
    trees = (
        site.text.tree
        for site in iter_text_sites(model)
        if site.machine and not site.machine.protocol and isinstance(site.text, Ocl | Soil)
    )
    nodes = (node for tree in trees if tree for node in tree.walk())
    for attribute in {node.attribute: None for node in nodes if isinstance(node, AttributeRead)}:
        if _is_undriven(attribute, sampler):
            table, description = {}, str(attribute.type)
            if attribute.type in (INTEGER, REAL) and "Range" not in attribute.marks:
                values = sorted(sampler.get_samples(attribute, attribute.type)[:_MAX_VALUE_COUNT])
                table, description = {"values": format_sequence(values)}, describe_values(values)
            message = f"`{attribute}`, which nothing sets: {description}"
            assume_mark(AssumptionKind.INPUT, attribute, "Input", table, message, diagnostics)


def _is_undriven(attribute: Attribute, sampler: ValueSampler) -> bool:
    if not is_stored_in_slot(attribute) or is_class(attribute.type):
        return False
    is_marked = attribute.marks.keys() & EXTERNALLY_SET_MARKS
    is_set = is_marked or attribute in sampler.inventory.written_attributes
    values = sampler.objects.list_initial_values(attribute)
    return bool(values) and not is_set and all(value is None for value in values)


def _has_reconfigurable_default(sampler: ValueSampler) -> bool:
    """Return whether the agent sets the attributes, since no operation writes any."""
    if has_input_or_output(sampler.objects.model):
        return False
    effects = (routine.effect for routine in sampler.inventory.routines if routine.operation)
    return not any(isinstance(node, SetAttribute) for effect in effects for node in effect.walk())
