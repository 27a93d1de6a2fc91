"""Write state machines as Eclipse UML2 XMI."""

from collections.abc import Iterator
from xml.etree.ElementTree import Element as Xml

from umlrl.ir.lowering.machines.activities import has_default_duration
from umlrl.ir.model.elements import Mark
from umlrl.ir.model.marks import MARK_KINDS
from umlrl.ir.model.metamodel import Operation, Region, StateMachine, Transition, Trigger, Vertex
from umlrl.ir.model.text import Ocl
from umlrl.writers.xmi_builder import XmiBuilder
from umlrl.writers.xml import add_node

_CONNECTION_POINT_KINDS = ("entryPoint", "exitPoint")


def write_machine(builder: XmiBuilder, owner: Xml, machine: StateMachine) -> None:
    """Add `machine` to the class node `owner`."""
    kind = "ProtocolStateMachine" if machine.protocol else "StateMachine"
    node = builder.add_element(owner, "ownedBehavior", kind, machine, machine.owner, machine)
    owner.attrib.setdefault("classifierBehavior", builder.get_id(machine))
    writer = _MachineWriter(builder, machine)
    writer.write_regions(node, machine.regions)
    # UML lets any region own a transition. In one region they keep their order, and so do the
    # actions and events that their triggers become.
    for region in node.findall("region")[:1]:
        for transition in machine.transitions:
            writer.write_transition(region, transition)


class _MachineWriter:
    def __init__(self, builder: XmiBuilder, machine: StateMachine) -> None:
        self._builder = builder
        self._machine = machine

    def write_regions(self, parent: Xml, regions: list[Region]) -> None:
        """Add `regions` and their vertices to the node of a machine or a composite state."""
        for region in regions:
            node = self._builder.add_child(parent, "region", "Region", name=region.name)
            for vertex in region.vertices:
                if vertex.kind in _CONNECTION_POINT_KINDS:
                    self._write_vertex(parent, "connectionPoint", vertex)
                else:
                    self._write_vertex(node, "subvertex", vertex)

    def write_transition(self, region: Xml, transition: Transition) -> None:
        """Add `transition` to the node `region`."""
        builder, source, target = self._builder, transition.source, transition.target
        xmi_id = builder.make_id(builder.get_id(self._machine), source, "to", target)
        kind = "ProtocolTransition" if self._machine.protocol else "Transition"
        node = add_node(region, "transition", kind, xmi_id)
        node.attrib |= {"source": builder.get_id(source), "target": builder.get_id(target)}
        if transition.kind != "external":
            node.set("kind", transition.kind)
        if guard := Ocl("else") if transition.is_else else transition.guard:
            node.set("guard", builder.add_constraint(node, "guard", guard))
            if self._machine.protocol:
                node.set("preCondition", node.attrib["guard"])
        if transition.postcondition:
            node.set(
                "postCondition", builder.add_constraint(node, "post", transition.postcondition)
            )
        builder.add_opaque_text(node, "effect", transition.effect)
        for trigger in transition.triggers:
            child = builder.add_child(node, "trigger", "Trigger", event=self._get_event_id(trigger))
            if trigger.operation and trigger.operation.implicit:
                marks = dict(self._iter_trigger_marks(trigger, trigger.operation))
                builder.add_marks(child, marks, "Trigger")

    def _iter_trigger_marks(
        self, trigger: Trigger, operation: Operation
    ) -> Iterator[tuple[str, Mark]]:
        """Yield the marks of the implicit `operation` that apply to triggers; warn about others."""
        for name, mark in operation.marks.items():
            if name in MARK_KINDS and Trigger not in MARK_KINDS[name].targets:
                message = f"`{operation}` is only a trigger, so its @{name} is left out"
                self._builder.add_warning(mark, message, "Declare it as an operation.")
            elif name != "Event" or not trigger.when:  # A time event is its own mark.
                yield name, mark

    def _write_vertex(self, parent: Xml, tag: str, vertex: Vertex) -> None:
        builder = self._builder
        kind = {"state": "State", "final": "FinalState"}.get(vertex.kind, "Pseudostate")
        node = builder.add_element(
            parent, tag, kind, vertex, builder.get_id(self._machine), vertex.name or vertex.kind
        )
        if kind == "Pseudostate" and vertex.kind != "initial":
            node.set("kind", vertex.kind)
        if vertex.invariant:
            builder.add_constraint(node, "invariant", vertex.invariant, "stateInvariant")
        builder.add_opaque_text(node, "entry", vertex.entry)
        builder.add_opaque_text(node, "doActivity", vertex.activity)
        builder.add_opaque_text(node, "exit", vertex.exit)
        if (finish := vertex.finish_operation) and not has_default_duration(vertex):
            message = f"XMI has no element for the event `{finish}`, so its marks are left out"
            builder.add_warning(vertex, message, "Copy its table to the new marks file.")
        self.write_regions(node, vertex.regions)

    def _get_event_id(self, trigger: Trigger) -> str:
        """Return the id of the event of `trigger`, which is added on first use."""
        builder, name = self._builder, trigger.operation.name if trigger.operation else trigger.name
        key = "event", trigger.operation if trigger.kind in ("call", "named") else trigger
        if builder.has_id(key):
            return builder.get_id(key)
        xmi_id = builder.get_id(key, self._machine.owner, name or trigger.kind, "event")
        kind = "Signal" if trigger.kind == "named" else trigger.kind.title()
        event = builder.add_to_package(f"{kind}Event", xmi_id, name=name)
        if trigger.kind == "call":
            event.set("operation", builder.get_id(trigger.operation))
        elif trigger.kind == "named":
            event.set("signal", builder.make_id(xmi_id, "signal"))
            builder.add_to_package("Signal", event.attrib["signal"], name=name)
        elif trigger.kind == "time":
            event.set("isRelative", "true")
            builder.add_value(
                builder.add_child(event, "when", "TimeExpression"), "expr", trigger.when
            )
        else:
            builder.add_opaque_text(event, "changeExpression", trigger.when)
        return xmi_id
