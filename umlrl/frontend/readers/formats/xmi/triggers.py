"""Build the triggers of a transition from its trigger and event nodes."""

from collections.abc import Iterator

from umlrl.frontend.readers.formats.xmi.context import XmiContext
from umlrl.frontend.readers.formats.xmi.nodes import XmiNode
from umlrl.frontend.readers.formats.xmi.values import get_inline_text, get_value_text
from umlrl.frontend.readers.imported_model import RawText
from umlrl.frontend.readers.notations.labels import build_time_trigger, parse_trigger
from umlrl.ir.model.graphs import find_reachable
from umlrl.ir.model.metamodel import Class, Trigger
from umlrl.ir.model.text import Ocl


def get_event(trigger: XmiNode) -> XmiNode:
    """Return the event of `trigger`. Several tools refer to the event instead of a trigger."""
    return trigger.get_element("event") or trigger


def get_absolute_time(trigger: XmiNode) -> str | None:
    """Return the time of `trigger` as text if it is an absolute time event, or else None."""
    event = get_event(trigger)
    if event.metaclass != "TimeEvent" or event.get_flag("isRelative"):
        return None
    if (time := _get_time_text(event)) is None:
        return trigger.name
    return None if "after" in time.text.lower() else time.text


def get_trigger_name(trigger: XmiNode) -> str:
    """Return the name of the operation, signal or event of `trigger`, or else its own."""
    event = get_event(trigger)
    # A trigger that several transitions share is the element that the modeler named.
    is_member = trigger.tag in ("ownedMember", "nestedClassifier")
    is_shared = is_member and trigger.metaclass == "Trigger"
    if is_shared and not event.get_element("operation"):
        return trigger.name
    nodes = (event.get_element("operation", "signal"), event, trigger)
    return next((node.name for node in nodes if node and node.name), "")


def build_trigger(node: XmiNode, context: XmiContext) -> Trigger | None:
    """Return the trigger for `node`, or None if it is a message without a name."""
    event, model, location = get_event(node), context.model, node.location
    if event.metaclass == "TimeEvent":
        delay = _get_time_text(event) or RawText(node.name or "an unstated time", location)
        trigger = build_time_trigger(model, event.name if event.name.isidentifier() else "", delay)
    elif event.metaclass == "ChangeEvent":
        condition = get_value_text(event.get_element("changeExpression"))
        condition = condition or RawText(get_trigger_name(node) or "an unstated change", location)
        trigger = Trigger(event.name, "change", when=model.add_text(Ocl, condition))
    else:
        operation = context.elements.get(event.get_element("operation") or event)
        name = operation.name if operation else get_trigger_name(node)
        is_wildcard = event.metaclass == "AnyReceiveEvent"
        if not (name or is_wildcard):
            return None
        trigger = parse_trigger(model, name or "anyMessage", location)
        if is_wildcard:
            model.wildcard_triggers.add(trigger)
        if signal := event.get_element("signal"):
            _record_signal(trigger, signal, context)
    trigger.location = location
    for marked_node in dict.fromkeys([*event.get_elements("signal"), event, node]):
        context.copy_marks(marked_node, trigger)
    return trigger


def iter_subsignal_triggers(node: XmiNode, context: XmiContext) -> Iterator[Trigger]:
    """Yield a trigger for each signal that specializes the signal of the trigger `node`."""
    signals = get_event(node).get_elements("signal")
    for signal in find_reachable(signals, lambda general: context.subsignals.get(general, ())):
        if signal.name and signal is not signals[0]:
            trigger = Trigger(signal.name, "named", location=node.location)
            _record_signal(trigger, signal, context)
            context.copy_marks(signal, trigger)
            yield trigger


def list_general_signals(signal: XmiNode) -> list[XmiNode]:
    """Return the signals that `signal` directly specializes."""
    generalizations = signal.get_children("generalization")
    return [general for node in generalizations for general in node.get_elements("general")]


def _record_signal(trigger: Trigger, signal: XmiNode, context: XmiContext) -> None:
    elements = map(context.elements.get, find_reachable([signal], list_general_signals))
    if cls := next((element for element in elements if isinstance(element, Class)), None):
        context.model.trigger_signals[trigger] = cls


def _get_time_text(event: XmiNode) -> RawText | None:
    name = RawText(event.name, event.location) if event.name else None
    return get_inline_text(event, "when") or get_value_text(event.get_element("when")) or name
