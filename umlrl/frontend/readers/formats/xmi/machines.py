"""Build the regions, vertices and submachines of a state machine."""

from dataclasses import replace
from typing import get_args

from umlrl.frontend.readers.formats.xmi.ambiguous_constraints import add_ambiguous_constraints
from umlrl.frontend.readers.formats.xmi.context import XmiContext
from umlrl.frontend.readers.formats.xmi.nodes import (
    IMPLIED_STATE_METACLASS,
    MACHINE_METACLASSES,
    TRANSITION_METACLASSES,
    XmiNode,
    filter_metaclass,
    is_model_node,
)
from umlrl.frontend.readers.formats.xmi.transitions import XmiTransitionBuilder
from umlrl.frontend.readers.formats.xmi.triggers import get_trigger_name
from umlrl.frontend.readers.formats.xmi.values import get_behavior_text, get_constraint_text
from umlrl.frontend.readers.imported_model import RawText, UnresolvedElement, ValuesByKey
from umlrl.ir.diagnostics import InvalidModel
from umlrl.ir.model.metamodel import Region, StateMachine, Vertex, VertexKind
from umlrl.ir.model.naming import Namespace
from umlrl.ir.model.text import Ocl, Soil

MAX_COPIED_VERTICES = 20_000
MAX_SUBMACHINE_DEPTH = 20

_STATE_KINDS: dict[str, VertexKind]
_STATE_KINDS = {"State": "state", IMPLIED_STATE_METACLASS: "state", "FinalState": "final"}
_PSEUDOSTATE_KINDS: dict[str, VertexKind] = {kind.lower(): kind for kind in get_args(VertexKind)}

type VerticesByNode = dict[XmiNode, Vertex]
"""The vertices of one copy of a machine. A submachine is copied into each state that uses it."""


class XmiMachineBuilder:
    """Fills in one state machine, with copies of its submachines."""

    def __init__(self, context: XmiContext, machine: StateMachine) -> None:
        self._context, self._model, self._machine = context, context.model, machine
        self._labels = Namespace()
        self._machine_stack: list[XmiNode] = []
        self._copied_vertex_count = 0

    def add_contents(self, node: XmiNode, parent: Vertex | None = None) -> VerticesByNode:
        """Add the regions and transitions of the machine `node`, at the top or inside `parent`."""
        vertices: VerticesByNode = {}
        self._machine_stack.append(node)
        self._add_regions(node, parent, vertices)
        self._machine_stack.pop()
        builder = XmiTransitionBuilder(self._context, self._machine, vertices, self._labels)
        contents = node.walk(lambda child: child is node or _is_machine_content(child))
        for child in filter_metaclass(contents, *TRANSITION_METACLASSES):
            if not child.is_reference:
                builder.add_transition(child)
        return vertices

    def _omit_element(self, label: str, node: XmiNode, message: str) -> None:
        self._context.add_unresolved(self._machine, label, node.location, message)

    def _add_regions(self, node: XmiNode, parent: Vertex | None, vertices: VerticesByNode) -> None:
        regions = parent.regions if parent else self._machine.regions
        for region_node in node.get_children("region"):
            region = Region(region_node.name, self._machine, parent, location=region_node.location)
            for child in region_node.get_children("subvertex"):
                if not child.is_reference:
                    self._add_vertex(child, region, vertices)
            if region.vertices:
                regions.append(region)
        for point in node.get_children("connectionPoint"):
            if regions:
                self._add_vertex(point, regions[0], vertices)
            elif parent:
                vertices[point] = parent

    def _add_vertex(self, node: XmiNode, region: Region, vertices: VerticesByNode) -> None:
        kind = _STATE_KINDS.get(node.metaclass)
        if node.metaclass == "Pseudostate":
            kind = _PSEUDOSTATE_KINDS.get(node.get_value("kind").lower() or "initial")
        if kind is None:
            message = f"a {node.metaclass} cannot run, and is left out"
            self._omit_element(node.name or node.metaclass, node, message)
            return
        vertex = vertices[node] = Vertex(node.name, region, kind, location=node.location)
        region.vertices.append(vertex)
        self._copied_vertex_count += len(self._machine_stack) > 1
        if self._copied_vertex_count > MAX_COPIED_VERTICES:
            message = f"submachines give `{self._machine}` over {MAX_COPIED_VERTICES} states"
            raise InvalidModel.from_message(self._machine.location, message)
        if vertex.is_state:
            self._complete_state(node, vertex, vertices)

    def _complete_state(self, node: XmiNode, state: Vertex, vertices: VerticesByNode) -> None:
        invariant = get_constraint_text(node.get_element("stateInvariant"))
        state.invariant = self._model.add_text(Ocl, invariant)
        if invariant is None:
            add_ambiguous_constraints(self._context, self._machine, node, state)
        state.entry = self._model.add_text(Soil, _join_behaviors(node, "entry"))
        state.exit = self._model.add_text(Soil, _join_behaviors(node, "exit"))
        for trigger in node.get_elements("deferrableTrigger"):
            name = get_trigger_name(trigger)
            message = f"`{state}` defers `{name}`, which is invalid there, as events are not queued"
            self._omit_element(f"{state}: {name} / defer", trigger, message)
        self._add_regions(node, state, vertices)
        if submachine := node.get_element("submachine"):
            self._add_submachine(node, submachine, vertices)
        if activity := _join_behaviors(node, "doActivity"):
            self._add_activity(node, activity, vertices)

    def _add_submachine(self, node: XmiNode, submachine: XmiNode, vertices: VerticesByNode) -> None:
        """Copy `submachine` into the state for `node`, and add its connection points."""
        state, stack = vertices[node], self._machine_stack
        if submachine.is_reference or submachine in stack or len(stack) > MAX_SUBMACHINE_DEPTH:
            is_missing = submachine.is_reference
            cause = "in a missing file" if is_missing else "recursive or nested too deeply"
            message = f"the submachine of `{state}` is {cause}, and is left out"
            self._omit_element(f"{state}: submachine", node, message)
            return
        copies = self.add_contents(submachine, state)
        for connection in node.get_children("connection"):
            if vertex := copies.get(connection.get_element("entry", "exit") or connection):
                vertices[connection] = vertex
        points = submachine.get_children("connectionPoint")
        vertices |= {point: copies[point] for point in points if point in copies}

    def _add_activity(self, node: XmiNode, activity: RawText, vertices: VerticesByNode) -> None:
        state, machine = vertices[node], self._machine
        region_count = len(state.regions)

        def append_to_entry(values: ValuesByKey) -> None:
            prefix = f"{state.entry.text}\n;\n" if state.entry else ""
            state.entry = Soil(prefix + values["soil"].text, values["soil"].location)

        def remove_activity() -> None:
            state.activity = None
            del state.regions[region_count:]
            remaining = set(machine.iter_vertices())

            machine.transitions = [
                transition
                for transition in machine.transitions
                if {transition.source, transition.target} <= remaining
            ]

        for submachine in filter_metaclass(node.get_elements("doActivity"), *MACHINE_METACLASSES):
            self._add_submachine(node, submachine, vertices)
        if len(state.regions) == region_count:
            state.activity = self._model.add_text(Soil, activity)
        label, keys = f"do / {activity.text}", {"soil": "<what it does, run once on entry>"}
        element = UnresolvedElement(machine, label, activity.location, "", keys, append_to_entry)
        self._model.do_activities.append((element, remove_activity))


def _is_machine_content(node: XmiNode) -> bool:
    return is_model_node(node) and node.metaclass not in MACHINE_METACLASSES


def _join_behaviors(state: XmiNode, role: str) -> RawText | None:
    """Concatenate the behaviors of `state` in `role`, since some tools allow several."""
    behaviors = [*filter(None, map(get_behavior_text, state.get_elements(role)))]
    if len(behaviors) < 2:
        return next(iter(behaviors), None)
    text = ";\n".join(behavior.text.strip().rstrip(";") for behavior in behaviors)
    return replace(behaviors[0], text=text)
