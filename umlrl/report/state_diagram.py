"""Draw a state machine's diagram."""

from collections import defaultdict, deque
from collections.abc import Iterator
from itertools import chain

from umlrl.ir.model.metamodel import Region, StateMachine, Transition, Trigger, Vertex
from umlrl.ir.model.text import Soil
from umlrl.report.graphviz import (
    BACKGROUND_COLOR,
    HEADER_COLOR,
    MAX_DIAGRAM_EDGES,
    MAX_DIAGRAM_NODES,
    TEXT_COLOR,
    Diagram,
    format_attributes,
    format_muted,
    render_svg,
    wrap_label,
)
from umlrl.runtime.storage.text import format_count
from umlrl.writers.ocl import format_soil_lines, format_use_ocl

_LABEL_WIDTH = 34
_ARROW = {"arrowhead": "vee", "arrowtail": "vee"}
_CIRCLE: dict[str, object] = {"shape": "circle", "style": "filled"}
_DOT = _CIRCLE | {"label": "", "color": TEXT_COLOR, "fillcolor": TEXT_COLOR}
_RING = _CIRCLE | {"fixedsize": True, "width": 0.3, "fillcolor": BACKGROUND_COLOR}
_BAR = _DOT | {"shape": "box", "width": 0.05, "height": 0.5}
_SYMBOLS: dict[str, dict[str, object]] = {
    "initial": _DOT | {"width": 0.16},
    "final": _DOT | {"shape": "doublecircle", "width": 0.13},
    "junction": _DOT | {"width": 0.1},
    "choice": _RING | {"shape": "diamond", "label": "", "height": 0.3},
    "fork": _BAR,
    "join": _BAR,
    "shallowHistory": _RING | {"label": "H"},
    "deepHistory": _RING | {"label": "H*"},
    "entryPoint": _RING | {"label": "", "width": 0.16},
    "exitPoint": _RING | {"label": "&#215;", "width": 0.16},
    "terminate": {"label": "&#215;", "fontsize": 22},
}


class StateDiagram:
    """A drawing of `machine` in which each vertex has an id, so that a script can highlight it."""

    def __init__(self, machine: StateMachine, name: str) -> None:
        self.machine, self.name = machine, name
        vertices = enumerate(machine.iter_vertices())
        self.ids = {vertex: f"{name}_{index}" for index, vertex in vertices}
        self._edges = [edge for edge in machine.transitions if edge.kind != "internal"]

    def render_diagram(self) -> Diagram:
        """Return the diagram, which has no SVG if it is too large."""
        machine = self.machine
        title = f"{machine.owner}::{machine.name}"
        state_count = sum(vertex.is_state for vertex in self.ids)
        edge_count = len(machine.transitions)
        size = f"{format_count(state_count, 'state')} and {format_count(edge_count, 'transition')}"
        if len(self.ids) > MAX_DIAGRAM_NODES or edge_count > MAX_DIAGRAM_EDGES:
            return Diagram(title, None, size)
        statements = chain(self._format_regions(machine.regions), self._format_transitions())
        # Without `newrank`, Graphviz loses transitions between nested states, or fails.
        layout = {"rankdir": "LR", "newrank": True, "compound": True, "ranksep": 0.25}
        return Diagram(title, render_svg(self.name, statements, **layout), size)

    def _format_regions(self, regions: list[Region]) -> Iterator[str]:
        for region in regions:
            statements = chain.from_iterable(map(self._format_vertex, region.vertices))
            if len(regions) == 1 or not region.vertices:
                yield from statements
                continue
            label = format_muted("<br/>".join(wrap_label(region.name)))
            yield f"subgraph cluster_in_{self.ids[region.vertices[0]]} {{"
            yield format_attributes(label=label, style="dashed", labeljust="l")
            yield from (*statements, "}")

    def _format_vertex(self, vertex: Vertex) -> Iterator[str]:
        node_id = self.ids[vertex]
        if vertex.kind != "state":
            yield f"{node_id} [{format_attributes(id=node_id, **_SYMBOLS[vertex.kind])}]"
            return
        style = {"id": node_id, "label": self._format_label(vertex), "style": "rounded,filled"}
        if not vertex.regions:
            box = format_attributes(
                shape="box", fillcolor=HEADER_COLOR, height=0.4, margin="0.14,0.06", **style
            )
            yield f"{node_id} [{box}]"
            return
        # Graphviz joins only nodes, so edges target a hidden one and are clipped at the border.
        yield f"subgraph cluster_{node_id} {{"
        yield format_attributes(fillcolor="#f5f8fc", margin=12, **style)
        if self._has_inner_transition(vertex):  # Such an edge has no border to end at.
            label = format_muted(" ".join(wrap_label(vertex.name)))
            yield f"{node_id} [{format_attributes(label=label)}]"
        else:
            yield f"{node_id} [shape=point style=invis width=0.01]"
        yield from self._format_regions(vertex.regions)
        for entry_vertex in _list_entry_vertices(vertex.regions):
            yield f"{node_id} -> {self.ids[entry_vertex]} [style=invis]"
        yield "}"

    def _has_inner_transition(self, state: Vertex) -> bool:
        pairs = ((edge.source, edge.target) for edge in self._edges)
        return any(state in ends and all(_is_within(end, state) for end in ends) for ends in pairs)

    def _format_label(self, state: Vertex) -> str:
        notes = [f"[{format_use_ocl(state.invariant)}]"] if state.invariant else []
        behaviors = {"entry": state.entry, "do": state.activity, "exit": state.exit}
        notes += [f"{kind} / {_format_behavior(text)}" for kind, text in behaviors.items() if text]
        for transition in self.machine.transitions:
            if transition.kind == "internal" and transition.source is state:
                notes.append(_format_transition(transition))
        name = f"<b>{'<br/>'.join(wrap_label(state.name))}</b>"
        lines = (line for note in notes for line in wrap_label(note, _LABEL_WIDTH))
        return "<br/>".join([name, *map(format_muted, lines)])

    def _format_transitions(self) -> Iterator[str]:
        labels_by_ends: dict[tuple[Vertex, Vertex], list[str]] = defaultdict(list)
        for edge in self._edges:
            label = _format_transition(edge)
            labels_by_ends[edge.source, edge.target] += wrap_label(label, _LABEL_WIDTH)
        order = _number_vertices(self.machine)
        for ends, texts in labels_by_ends.items():
            # With all edges in one direction, the drawing flows left to right from the start.
            source, target = sorted(ends, key=order.__getitem__)
            style = {"dir": "forward" if source is ends[0] else "back", **_ARROW}
            style["label"] = "<br/>".join(f" {text} " for text in texts)
            for key, end, other in (("ltail", source, target), ("lhead", target, source)):
                if end.regions and not _is_within(other, end):
                    style[key] = f"cluster_{self.ids[end]}"
            yield f"{self.ids[source]} -> {self.ids[target]} [{format_attributes(**style)}]"


def _list_entry_vertices(regions: list[Region]) -> list[Vertex]:
    kinds = "initial", "shallowHistory", "deepHistory", "entryPoint"
    return [vertex for region in regions for vertex in region.vertices if vertex.kind in kinds]


def _number_vertices(machine: StateMachine) -> dict[Vertex, int]:
    """Number the vertices breadth first, each after the states that enclose it."""
    order: dict[Vertex, int] = {}
    queue: deque[Vertex] = deque()

    def visit_vertex(vertex: Vertex) -> None:
        if vertex.region.parent:
            visit_vertex(vertex.region.parent)
        if vertex not in order:
            order[vertex] = len(order)
            queue.append(vertex)
            for entry_vertex in _list_entry_vertices(vertex.regions):
                visit_vertex(entry_vertex)

    for root in chain(_list_entry_vertices(machine.regions), machine.iter_vertices()):
        visit_vertex(root)
        while queue:
            source = queue.popleft()
            for transition in machine.transitions:
                if transition.source is source:
                    visit_vertex(transition.target)
    return order


def _is_within(vertex: Vertex | None, state: Vertex) -> bool:
    while vertex and vertex is not state:
        vertex = vertex.region.parent
    return vertex is state


def _format_transition(transition: Transition) -> str:
    guard = "else" if transition.is_else else transition.guard and format_use_ocl(transition.guard)
    parts = [
        ", ".join(map(_format_trigger, transition.triggers)),
        guard and f"[{guard}]",
        transition.effect and f"/ {_format_behavior(transition.effect)}",
        transition.postcondition and f"/ [{format_use_ocl(transition.postcondition)}]",
    ]
    return " ".join(part for part in parts if part)


def _format_trigger(trigger: Trigger) -> str:
    if trigger.when:
        return f"{'after' if trigger.kind == 'time' else 'when'}({format_use_ocl(trigger.when)})"
    name = trigger.operation.name if trigger.operation else trigger.name
    return f"{name}()" if trigger.kind == "call" else name


def _format_behavior(behavior: Soil) -> str:
    return " ".join(format_soil_lines(behavior))
