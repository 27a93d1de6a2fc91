"""Edit a state machine for the repairs, and record their assumptions."""

import re
from collections.abc import Iterable
from dataclasses import replace
from itertools import filterfalse
from typing import Any

from umlrl.frontend.readers.imported_model import ImportedModel, format_transition_ends
from umlrl.frontend.readers.marks.marks_file import MarksFile
from umlrl.ir.diagnostics import Assumption, Diagnostics, MarksTables
from umlrl.ir.lowering.machines.topology import get_vertex_path, index_incoming, index_outgoing
from umlrl.ir.lowering.memoization import clear_memoized
from umlrl.ir.model.elements import Element
from umlrl.ir.model.metamodel import Region, StateMachine, Transition, Vertex, VertexKind
from umlrl.ir.model.naming import Namespace
from umlrl.ir.model.text import Text
from umlrl.runtime.core.assumptions import AssumptionKind

type MachineElement = StateMachine | Region | Vertex | Transition

_IDENTIFIER = re.compile(r"(?<![\w#])[^\W\d]\w*")


class MachineEditor:
    """Edits `machine`. Its adjacency queries describe it as of the last `clear_caches`."""

    def __init__(
        self,
        machine: StateMachine,
        model: ImportedModel,
        marks_file: MarksFile,
        diagnostics: Diagnostics,
    ) -> None:
        self.machine, self.model, self.marks_file = machine, model, marks_file
        self._diagnostics = diagnostics
        self.is_restructured = False
        """Whether a repair was made that no key of the marks file can express."""
        self._table_names, labels = Namespace(), Namespace()
        self._vertex_names = Namespace(vertex.name for vertex in machine.iter_vertices())
        # Repairs redirect transitions, but the user knows them by their ends in the file.
        self._labels: dict[MachineElement, str] = {}
        for transition in machine.transitions:
            self._labels[transition] = format_transition_ends(transition)
        for vertex in machine.iter_vertices():
            self._labels[vertex] = labels.claim_name(vertex.name or vertex.kind)

    def clear_caches(self) -> None:
        """Discard the memoized topology of the machine, after an edit."""
        for element in (self.machine, *self.machine.iter_vertices()):
            clear_memoized(element)

    def get_incoming(self, vertex: Vertex) -> list[Transition]:
        """Return the transitions that end at `vertex`."""
        return index_incoming(self.machine)[vertex]

    def get_outgoing(self, vertex: Vertex) -> list[Transition]:
        """Return the transitions that start at `vertex`."""
        return index_outgoing(self.machine)[vertex]

    def list_sources(self, vertex: Vertex) -> list[Vertex]:
        """Return the source of each transition that ends at `vertex`."""
        return [transition.source for transition in self.get_incoming(vertex)]

    def list_targets(self, vertex: Vertex) -> list[Vertex]:
        """Return the target of each transition that starts at `vertex`."""
        return [transition.target for transition in self.get_outgoing(vertex)]

    def list_vertices(self, *kinds: str) -> list[Vertex]:
        """Return the vertices, at any depth, that have one of `kinds`."""
        return [vertex for vertex in self.machine.iter_vertices() if vertex.kind in kinds]

    def copy_text[T: Text](self, original: T, content: str | None = None) -> T:
        """Return a text with the language of `original`, and by default its content too."""
        copy = type(original)(original.text if content is None else content, original.location)
        if original in self.model.text_languages:
            self.model.text_languages[copy] = self.model.text_languages[original]
        return copy

    def copy_element[E: Element](self, element: E, **changes: Any) -> E:
        """Return a copy of `element` that has `changes`, and its own marks and texts."""
        copy = replace(element, marks=dict(element.marks), **changes)
        for name, value in vars(element).items():
            if isinstance(value, Text):
                setattr(copy, name, self.copy_text(value))
        return copy

    def get_label(self, element: MachineElement) -> str:
        """Return the name of `element` in messages and in its table's name."""
        if element in self._labels:
            return self._labels[element]
        match element:
            case Transition():
                return format_transition_ends(element)
            case Vertex():
                return element.name or element.kind
            case Region(parent=parent):
                return self.get_label(parent or self.machine)
        return element.name

    def get_table_name(self, element: MachineElement, aspect: str = "") -> str:
        """Return the name of the marks-file table for `element`, or for one `aspect` of it."""
        is_whole = element is self.machine or element in self.machine.regions
        parts = (self.machine.name, "" if is_whole else self.get_label(element), aspect)
        return f"{self.machine.owner.name}::{': '.join(filter(None, parts))}"

    def add_assumption(
        self,
        element: MachineElement,
        message: str,
        kind: AssumptionKind = AssumptionKind.REPAIR,
        tables: MarksTables = frozendict(),
        aspect: str = "",
    ) -> None:
        """Record a repair of `element`. `tables` are marks-file entries with the same effect."""
        name = self.get_table_name(element, aspect)
        name = next(iter(tables), None) or self._table_names.claim_name(name)
        self.is_restructured |= not tables
        message = f"in `{self.machine}`, {message}"
        self._diagnostics.add_assumption(Assumption(kind, name, element.location, message, tables))

    def assume_state(self, vertex: Vertex, cause: str) -> None:
        """Convert the pseudostate `vertex` to a state, under an assumption that names `cause`."""
        self.add_assumption(vertex, f"{cause}, so it is a state")
        self.convert_to_state(vertex)

    def assume_omission(self, element: MachineElement, cause: str) -> None:
        """Record that `element` is left out because of `cause`. The caller removes it."""
        self.add_assumption(element, f"{cause}, so it is left out", AssumptionKind.OMISSION)

    def add_vertex(self, region: Region, kind: VertexKind, name: str, origin: Element) -> Vertex:
        """Add a vertex with a distinct `name`, at the source location of `origin`."""
        name = name and self._vertex_names.claim_name(name)
        region.vertices.append(Vertex(name, region, kind, location=origin.location))
        return region.vertices[-1]

    def add_transition(self, source: Vertex, target: Vertex) -> Transition:
        """Add and return a transition without a label."""
        self.machine.transitions.append(Transition("", source, target, location=source.location))
        return self.machine.transitions[-1]

    def add_initial_transition(self, region: Region, target: Vertex) -> None:
        """Add an initial pseudostate to `region` that leads to `target`."""
        self.add_transition(self.add_vertex(region, "initial", "", target), target)

    def insert_state(self, transition: Transition, region: Region, name: str) -> Vertex:
        """Redirect `transition` to a new state in `region`, which leads to the previous target."""
        state = self.add_vertex(region, "state", name, transition)
        self.add_transition(state, transition.target)
        transition.target = state
        return state

    def wrap_top_regions(self, name: str) -> Vertex:
        """Move the top regions into a new composite state, whose region has no initial state."""
        top = Region("", self.machine, location=self.machine.location)
        state = self.add_vertex(top, "state", name, self.machine)
        for vertex in self.list_vertices("entryPoint", "exitPoint"):
            if not vertex.region.parent:
                move_vertex(vertex, top)
        state.regions, self.machine.regions = self.machine.regions, [top]
        for region in state.regions:
            region.parent = state
        return state

    def convert_to_state(self, vertex: Vertex, default_name: str = "") -> None:
        """Make `vertex` a simple state, named `default_name` or after its kind if it is unnamed."""
        vertex.name = vertex.name or self._vertex_names.claim_name(default_name or vertex.kind)
        vertex.kind = "state"

    def remove_transitions(self, transitions: Iterable[Transition]) -> None:
        """Remove `transitions` from the machine."""
        removed = set(transitions)
        self.machine.transitions = [*filterfalse(removed.__contains__, self.machine.transitions)]

    def remove_pseudostate(self, vertex: Vertex) -> None:
        """Remove `vertex` together with its incoming and outgoing transitions."""
        vertex.region.vertices.remove(vertex)
        self.remove_transitions([*self.get_incoming(vertex), *self.get_outgoing(vertex)])

    def remove_machine(self) -> None:
        """Remove the machine from the model and from its class."""
        self.model.machines.remove(self.machine)
        self.machine.owner.machines.remove(self.machine)


def move_vertex(vertex: Vertex, region: Region) -> None:
    """Move `vertex` from its region to the end of `region`."""
    vertex.region.vertices.remove(vertex)
    vertex.region = region
    region.vertices.append(vertex)


def get_ancestor_in_region(vertex: Vertex, region: Region) -> Vertex | None:
    """Return the vertex of `region` that is or contains `vertex`, or None if there is none."""
    return get_vertex_path(vertex).get(region)


def is_guarded(transition: Transition) -> bool:
    """Return whether `transition` has a guard, which may be `else`."""
    return transition.guard is not None or transition.is_else


def has_trigger_or_guard(transition: Transition) -> bool:
    """Return whether `transition` can be disabled while its source is active."""
    return bool(transition.triggers) or is_guarded(transition)


def is_always_true(guard: Text) -> bool:
    """Return whether the unparsed `guard` is the literal `true`."""
    return guard.text.strip("[] ").lower() == "true"


def find_identifiers(*texts: Text | None) -> set[str]:
    """Return the identifiers in the unparsed `texts`, whatever their language is."""
    return {name for text in texts if text for name in _IDENTIFIER.findall(text.text)}
