"""Build transitions: their ends, and their labels wherever a tool stores them."""

import re

from umlrl.frontend.readers.formats.xmi.ambiguous_constraints import add_ambiguous_constraints
from umlrl.frontend.readers.formats.xmi.context import XmiContext
from umlrl.frontend.readers.formats.xmi.nodes import XmiNode
from umlrl.frontend.readers.formats.xmi.triggers import (
    build_trigger,
    get_absolute_time,
    get_event,
    iter_subsignal_triggers,
)
from umlrl.frontend.readers.formats.xmi.values import (
    get_behavior_text,
    get_constraint_text,
    get_guard_text,
)
from umlrl.frontend.readers.imported_model import (
    RawText,
    UnresolvedElement,
    ValuesByKey,
    format_transition_ends,
)
from umlrl.frontend.readers.notations.durations import DEFAULT_DELAY_SECONDS, parse_duration
from umlrl.frontend.readers.notations.labels import parse_transition_label, parse_trigger
from umlrl.ir.diagnostics import InvalidModel, SourceLocation
from umlrl.ir.model.metamodel import Region, StateMachine, Transition, Trigger, Vertex
from umlrl.ir.model.naming import Namespace
from umlrl.ir.model.text import Ocl, Soil
from umlrl.runtime.core.assumptions import AssumptionKind
from umlrl.runtime.storage.errors import suggest_name

_MISSING_END_NAME = "?"
"""The name of the placeholder vertex for an end that a transition lacks."""

_CONDITION = re.compile(r"(?<!-)>|[<=!]|&&|\|\||\b(AND|OR|NOT)\b|^not\b")
_LABEL_DELIMITER = re.compile(r"[\[/]")
_GENERATED_NAME = re.compile(r"(?i)((protocol)?transition|tr?|init\w*)?[\s_]*\d*")
_IDENTIFYING_NAME = re.compile(r"\w*Trans(ition)?\d*|.*->.*")
_AFFIRMATIVE = re.compile(r"(?i)yes|y|ja|oui|s[ií]|sim")
_NEGATIVE = re.compile(r"(?i)no|n|nein|non|n[aã]o|otherwise|default")


class XmiTransitionBuilder:
    """Adds transitions between `vertices`. `labels` keeps the table names of a machine unique."""

    def __init__(
        self,
        context: XmiContext,
        machine: StateMachine,
        vertices: dict[XmiNode, Vertex],
        labels: Namespace,
    ) -> None:
        self._context, self._model, self._machine = context, context.model, machine
        self._vertices, self._labels = vertices, labels
        # Some tools store the ends of a transition only in its vertices.
        self._ends_by_transition = {
            (transition, role): vertex
            for node, vertex in vertices.items()
            for role, tag in (("source", "outgoing"), ("target", "incoming"))
            for transition in node.get_elements(tag)
        }

    def add_transition(self, node: XmiNode) -> None:
        """Add the transition `node`, or an unresolved element if it lacks an end or a trigger."""
        kind = node.get_value("kind")
        source, target = self._find_end(node, "source"), self._find_end(node, "target")
        if kind == "internal":
            source = source or self._vertices.get(node.parent or node)
            target = target or source
        missing = Vertex(_MISSING_END_NAME, Region("", self._machine))
        ends = source or missing, target or missing
        transition = Transition(node.name, *ends, location=node.location)
        if kind in ("internal", "local"):
            transition.kind = "internal" if kind == "internal" else "local"
        self._read_label(node, transition)
        if transition.guard is None and not transition.is_else:
            add_ambiguous_constraints(self._context, self._machine, node, transition)
        is_complete = self._read_triggers(node, transition)
        for trigger in transition.triggers:
            self._context.copy_marks(node, trigger)
        if source is None or target is None:
            self._defer_missing_ends(transition, missing, is_complete)
        elif is_complete:
            self._machine.transitions.append(transition)

    def _find_end(self, node: XmiNode, role: str) -> Vertex | None:
        vertex = self._vertices.get(node.get_element(role) or node)
        return vertex or self._ends_by_transition.get((node, role))

    def _read_label(self, node: XmiNode, transition: Transition) -> None:
        """Read the guard and the effect, from the transition's name if it has no other."""
        model, name, location = self._model, node.name, node.location
        guard = get_guard_text(node.get_element("guard", "preCondition"))
        effect = get_behavior_text(node.get_element("effect"))
        label = node.attributes.get("label") or (name if _LABEL_DELIMITER.search(name) else "")
        trigger_texts, guard_text, effect_text = parse_transition_label(label)
        has_triggers = bool(node.get_elements("trigger"))
        trigger_texts = [] if has_triggers else trigger_texts
        is_branch = transition.source.kind in ("choice", "junction")
        if is_branch and not (guard or guard_text):
            # A branch cannot wait for a trigger, so its label is a guard even without brackets.
            guard_text, trigger_texts = ", ".join(trigger_texts), []
        is_condition = _CONDITION.search(name) or (is_branch and _is_meaningful_name(name))
        if is_condition and not (label or has_triggers):
            guard_text = name
        guard = guard or (RawText(guard_text, location) if guard_text else None)
        effect = effect or (RawText(effect_text, location) if effect_text else None)
        transition.triggers += [parse_trigger(model, text, location) for text in trigger_texts]
        if guard and is_branch:
            guard = self._resolve_yes_or_no(guard, transition.source)
        transition.is_else = guard is not None and guard.text.strip("[] \n\t").lower() == "else"
        transition.guard = None if transition.is_else else model.add_text(Ocl, guard)
        transition.effect = model.add_text(Soil, effect)
        postcondition = get_constraint_text(node.get_element("postCondition"))
        transition.postcondition = model.add_text(Ocl, postcondition)

    def _resolve_yes_or_no(self, guard: RawText, branch: Vertex) -> RawText:
        """Read `yes` as the question that names `branch`, and `no` as `else`."""
        answer = guard.text.strip("[] \n\t")
        if answer in self._machine.owner.get_all_attributes() or guard.language.upper() == "OCL":
            return guard
        if _AFFIRMATIVE.fullmatch(answer):
            return RawText(branch.name.rstrip("? ") or answer, guard.location)
        return RawText("else", guard.location) if _NEGATIVE.fullmatch(answer) else guard

    def _read_triggers(self, node: XmiNode, transition: Transition) -> bool:
        """Add the triggers, and return False if the transition has only unresolved ones."""
        has_unresolved = False
        definitions = map(_get_trigger_definition, node.get_elements("trigger"))
        by_event = {get_event(child).resolve_reference(): child for child in definitions}
        for child in by_event.values():
            trigger = build_trigger(child, self._context)
            if trigger is None and transition.source.is_state:
                has_unresolved = True
                self._defer_unnamed_trigger(child, transition)
            elif trigger and (time := get_absolute_time(child)) is not None:
                has_unresolved = True
                self._defer_absolute_time(time, trigger, transition)
            elif trigger:
                transition.triggers.append(trigger)
        for child in by_event.values():
            names = {trigger.name for trigger in transition.triggers}
            triggers = iter_subsignal_triggers(child, self._context)
            transition.triggers += [trigger for trigger in triggers if trigger.name not in names]
        has_label = transition.triggers or transition.guard or transition.is_else or has_unresolved
        if not has_label and _can_use_name_as_trigger(node, transition):
            self._defer_name_as_trigger(transition)
        return bool(transition.triggers) or not has_unresolved

    def _add_unresolved(
        self, transition: Transition, location: SourceLocation, message: str
    ) -> UnresolvedElement:
        label = f"{self._machine}: {format_transition_ends(transition)} {transition.name}".strip()
        label = self._labels.claim_name(label)
        return self._context.add_unresolved(self._machine, label, location, message)

    def _complete_transition(self, transition: Transition, trigger: Trigger) -> None:
        """Add `trigger`, and add `transition` to the machine if it lacked only a trigger."""
        if _has_both_ends(transition) and not transition.triggers:
            self._machine.transitions.append(transition)
        transition.triggers.append(trigger)

    def _parse_supplied_trigger(self, values: ValuesByKey) -> Trigger:
        return parse_trigger(self._model, values["trigger"].text, values["trigger"].location)

    def _defer_absolute_time(self, time: str, trigger: Trigger, transition: Transition) -> None:
        def apply_values(values: ValuesByKey) -> None:
            trigger.when = Ocl(values["ocl"].text, values["ocl"].location)
            self._complete_transition(transition, trigger)

        # `isRelative` is false by default, so an absolute `30` is a delay with the flag unset.
        seconds = parse_duration(time) or parse_duration(f"{time} s") or DEFAULT_DELAY_SECONDS
        message = f"the absolute time `{time}` is {seconds} s after entering its state"
        label = f"at {time}"
        element = self._context.add_unresolved(self._machine, label, trigger.location, message)
        element.required_keys, element.apply_values = {"ocl": "<seconds>"}, apply_values
        element.default_values, element.assumption_kind = {"ocl": seconds}, AssumptionKind.DELAY

    def _defer_unnamed_trigger(self, node: XmiNode, transition: Transition) -> None:
        def apply_values(values: ValuesByKey) -> None:
            self._complete_transition(transition, self._parse_supplied_trigger(values))

        name, target = transition.name, transition.target.name or transition.target.kind
        name = name if _is_trigger_name(name) else f"to{target[:1].upper()}{target[1:]}"
        ends = format_transition_ends(transition)
        message = f"a trigger of `{ends}` has no name, and is `{name}`"
        element = self._add_unresolved(transition, node.location, message)
        element.required_keys, element.apply_values = {"trigger": "<name>"}, apply_values
        element.default_values, element.assumption_kind = {"trigger": name}, AssumptionKind.TRIGGER

    def _defer_name_as_trigger(self, transition: Transition) -> None:
        def apply_values(values: ValuesByKey) -> None:
            transition.triggers.append(self._parse_supplied_trigger(values))

        name = transition.name
        message = f"the name `{name}` of `{format_transition_ends(transition)}` is its trigger"
        element = self._add_unresolved(transition, transition.location, message)
        element.required_keys, element.apply_values = {"trigger": name}, apply_values
        element.default_values, element.assumption_kind = {"trigger": name}, AssumptionKind.TRIGGER

    def _defer_missing_ends(
        self, transition: Transition, missing: Vertex, is_complete: bool
    ) -> None:
        def apply_values(values: ValuesByKey) -> None:
            vertices = {vertex.name: vertex for vertex in self._machine.iter_vertices()}
            for role, name in values.items():
                if name.text not in vertices:
                    message = f"`{self._machine}` has no state `{name.text}`"
                    hint = suggest_name(name.text, vertices)
                    raise InvalidModel.from_message(name.location, message, hint)
                setattr(transition, role, vertices[name.text])
            if is_complete or transition.triggers:
                self._machine.transitions.append(transition)

        roles = [role for role in ("source", "target") if getattr(transition, role) is missing]
        ends = f"{format_transition_ends(transition)} {transition.name}".strip()
        message = f"in `{self._machine}`, `{ends}` has no {' and no '.join(roles)}, and is left out"
        element = self._add_unresolved(transition, transition.location, message)
        element.required_keys, element.apply_values = dict.fromkeys(roles, "<state>"), apply_values


def _has_both_ends(transition: Transition) -> bool:
    return _MISSING_END_NAME not in (transition.source.name, transition.target.name)


def _can_use_name_as_trigger(node: XmiNode, transition: Transition) -> bool:
    """Return whether a named `transition` leaves a state, or is one of several initial ones."""
    if not (_has_both_ends(transition) and _is_trigger_name(transition.name)):
        return False
    if transition.source.kind != "initial" or node.parent is None:
        return transition.source.is_state
    sources = [sibling.get_element("source") for sibling in node.parent.get_children(node.tag)]
    return sources.count(node.get_element("source")) > 1


def _get_trigger_definition(trigger: XmiNode) -> XmiNode:
    # StarUML repeats a trigger's event as a second trigger, with the event's id.
    return trigger.document.nodes_by_id.get(trigger.attributes.get("xmi.id", ""), trigger)


def _is_meaningful_name(name: str) -> bool:
    """Return whether a transition's `name` says when it fires, rather than which one it is."""
    return not (_GENERATED_NAME.fullmatch(name) or _IDENTIFYING_NAME.fullmatch(name))


def _is_trigger_name(name: str) -> bool:
    return _is_meaningful_name(name) and not _LABEL_DELIMITER.search(name)
