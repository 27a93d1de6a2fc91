"""Allocate the state: which features of which objects are variables, in what order and ranges."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass

from umlrl.analysis.calls import BoundCall
from umlrl.analysis.constants import ConstantEvaluator
from umlrl.analysis.dependencies import StoredFeature
from umlrl.analysis.footprints import Footprint, merge_footprints
from umlrl.analysis.inference.draw_ranges import assume_draw_range
from umlrl.analysis.inference.samples import ValueSampler
from umlrl.analysis.layout import LinkCandidates, StateLayout, is_infinite_domain
from umlrl.analysis.links import get_stored_end
from umlrl.analysis.marks import list_parameters
from umlrl.analysis.objects import is_class, requires_value
from umlrl.analysis.ranges import (
    compute_timer_range,
    evaluate_marked_ranges,
    has_marked_range,
    infer_invariant_range,
)
from umlrl.interpreter.values import Object
from umlrl.ir.diagnostics import Diagnostics
from umlrl.ir.lowering.machines.attributes import get_machine_attributes
from umlrl.ir.model.metamodel import Association, Attribute, Class
from umlrl.ir.model.statements import Insert
from umlrl.ir.model.types import INTEGER
from umlrl.runtime.core.metadata import STEPS_LEFT
from umlrl.runtime.core.variables import Domain, StateVariable


@dataclass(frozen=True)
class StateAllocation:
    """A layout whose columns are those of the variables, followed by those of the parameters."""

    layout: StateLayout
    variables: list[StateVariable]
    parameters: list[StateVariable]
    mutable_slot_count: int

    @property
    def appended_variables(self) -> list[StateVariable]:
        """The variables that later passes have added to `layout`."""
        return self.layout.variables[len(self.variables) + len(self.parameters) :]


class VariableAllocator:
    """Builds a `StateAllocation`. A sampled Integer with no range gets an assumed `@Range`."""

    def __init__(
        self, constants: ConstantEvaluator, sampler: ValueSampler, diagnostics: Diagnostics
    ) -> None:
        self._constants, self._sampler, self._diagnostics = constants, sampler, diagnostics
        self._objects = constants.objects
        self._layout = StateLayout(self._objects, diagnostics)

    def allocate_state(
        self,
        written: set[StoredFeature],
        writes: Mapping[BoundCall, Footprint],
        events: list[BoundCall],
        tick: float,
        activation_flags: Mapping[Class, Attribute],
        link_candidates: Mapping[Association, LinkCandidates],
        finite_horizon: int | None = None,
    ) -> StateAllocation:
        """Allocate the columns, class by class.

        Args:
            written: The features that need a column.
            writes: The footprint of each call. Only the objects in one get variables.
            events: The calls in `writes` that invariants do not constrain. They may have timers.
            tick: The duration of a step in seconds.
            activation_flags: The flags that were passed to `BehaviorTable`.
            link_candidates: Restricted domains for some associations.
            finite_horizon: The horizon if it is the objective. It adds the variable `steps_left`.
        """
        layout, model = self._layout, self._objects.model
        by_calls = merge_footprints(writes.values())
        by_events = merge_footprints(writes[event] for event in events)
        effects = {call.behavior.effect for call in writes}
        nodes = self._constants.call_graph.walk_with_callees(*effects)
        inserted = {node.association for node in nodes if isinstance(node, Insert)}
        ends = [get_stored_end(a) for a in model.associations if a in written]
        timers = self._initialize_timers(events, tick)
        for cls in model.classifiers:
            for attribute in self._list_attributes(cls, activation_flags.get(cls)):
                if attribute.name.startswith("$"):
                    # A state machine's temporary, which has the same value between any two calls.
                    layout.add_attribute(attribute, {})
                elif attribute in timers:
                    continue
                elif attribute in written:
                    self._add_attribute(attribute, by_calls[attribute], by_events[attribute])
                elif has_marked_range(attribute):
                    self._evaluate_marked_ranges(attribute, [])  # Only to report its errors.
            for association in (end.association for end in ends if end.opposite.participant is cls):
                owners, candidates = by_calls[association], link_candidates.get(association)
                layout.add_links(association, owners, association in inserted, candidates)
            for timer, domains in timers.items():
                if timer.owner is cls:
                    layout.add_attribute(timer, domains)
        if finite_horizon is not None:
            domain = Domain("integer", 0, finite_horizon)
            layout.variables.append(StateVariable(STEPS_LEFT, len(layout.slots), domain))
            layout.slots.append(finite_horizon)
        variables, slot_count = list(layout.variables), len(layout.slots)
        for parameter in list_parameters(model):
            self._add_parameter(parameter)
        return StateAllocation(layout, variables, layout.variables[len(variables) :], slot_count)

    def _add_parameter(self, attribute: Attribute) -> None:
        objects = self._objects.get_instances(attribute.owner)
        for obj in objects:
            if obj.values.get(attribute) is None and not is_class(attribute.type):
                message = f"the parameter {obj.name}.{attribute.name} has no value"
                self._diagnostics.add_error(
                    attribute.location, message, "Give it one with `init:`."
                )
        self._add_attribute(attribute, set(objects), set(objects))

    def _list_attributes(self, cls: Class, activation_flag: Attribute | None) -> list[Attribute]:
        pools = self._objects.pools
        flags = filter(None, (pools.flags.get(cls), activation_flag))
        implicit = [flag for flag in flags if flag.owner is cls and flag not in cls.attributes]
        return implicit + pools.encodings.get_storage(*cls.attributes) + get_machine_attributes(cls)

    def _initialize_timers(
        self, events: list[BoundCall], tick: float
    ) -> dict[Attribute, dict[Object, Domain]]:
        """Set the timers of `events` to 0 in the instance, and return their ranges."""
        timers: dict[Attribute, dict[Object, Domain]] = defaultdict(dict)
        for call in events:
            if (occurrence := call.behavior.occurrence) and occurrence.timer:
                domain = compute_timer_range(occurrence, call.target, tick, self._constants)
                timers[occurrence.timer][call.target] = domain
                call.target.values[occurrence.timer] = 0
        return timers

    def _add_attribute(
        self, attribute: Attribute, written: set[Object], unconstrained: set[Object]
    ) -> None:
        """Add variables for the `written` objects. Invariants do not bound the `unconstrained`."""
        objects = [obj for obj in self._objects.get_instances(attribute.owner) if obj in written]
        domains = self._get_domains(attribute, objects, unconstrained)
        is_sampled = attribute in self._sampler.inventory.random_attributes
        if (
            is_sampled
            and attribute.type is INTEGER
            and any(map(is_infinite_domain, domains.values()))
        ):
            assume_draw_range(attribute, list(domains.values()), self._sampler, self._diagnostics)
            domains = self._get_domains(attribute, objects, unconstrained)
        self._layout.add_attribute(attribute, domains)

    def _get_domains(
        self, attribute: Attribute, objects: list[Object], unconstrained: set[Object]
    ) -> dict[Object, Domain]:
        default = self._layout.get_domain(attribute.type, optional=not requires_value(attribute))
        domains = dict.fromkeys(objects, default)
        if has_marked_range(attribute):
            domains |= self._evaluate_marked_ranges(attribute, objects)
        elif attribute.type is INTEGER:
            for obj in objects:
                if obj not in unconstrained:
                    domains[obj] = infer_invariant_range(attribute, obj, self._constants)
        return domains

    def _evaluate_marked_ranges(
        self, attribute: Attribute, objects: list[Object]
    ) -> dict[Object, Domain]:
        with self._diagnostics.catch_errors():
            return evaluate_marked_ranges(attribute, objects, self._constants)
        return {}
