"""Parse a one-line notation for UML state machines whose behaviors log what they do.

`A{a1 a2 | b1} B c:choice` is a composite state with two regions, a state and a choice. A region
with no `:initial` starts at its first vertex. `A -> B go [guard] / name` is a transition, with
`=>` for a local one and `..` for an internal one. Entries log `+A`, exits `-A`, effects their name.
"""

import re

from umlrl.ir.diagnostics import SourceLocation
from umlrl.ir.model.metamodel import Region, StateMachine, Transition, Trigger, Vertex
from umlrl.ir.model.text import Ocl, Soil

TRANSITION_KINDS = {"->": "external", "=>": "local", "..": "internal"}
TRANSITION_PATTERN = re.compile(r"(\w+) (->|=>|\.\.) (\w+) ?([^[/]*?) ?(?:\[(.*)\])? ?(?:/ (.*))?")


def append_to_log(word):
    return f"self.log := self.log + '{word} '"


def parse_chart(
    vertices,
    *transition_lines,
    is_silent=False,
    invariants=None,
    activities=None,
    log=append_to_log,
):
    # `load_with_machines` sets the owner.
    machine = StateMachine("Life", None, location=SourceLocation("chart", 1))
    tokens = iter(re.findall(r"[\w:]+|[{|}]", vertices))
    parse_regions(tokens, machine, None, machine.regions)
    vertices_by_name = {vertex.name: vertex for vertex in machine.iter_vertices()}
    for vertex in vertices_by_name.values():
        if vertex.kind == "state" and not is_silent:
            vertex.entry = Soil(log(f"+{vertex.name}"), vertex.location)
            vertex.exit = Soil(log(f"-{vertex.name}"), vertex.location)
    for name, text in (invariants or {}).items():
        vertices_by_name[name].invariant = Ocl(text, machine.location)
    for name, text in (activities or {}).items():
        vertices_by_name[name].activity = parse_behavior(text, SourceLocation("chart", 1), log)
    for region in machine.iter_regions():
        if region.vertices and all(vertex.kind != "initial" for vertex in region.vertices):
            start = Vertex("", region, "initial", location=machine.location)
            first = Transition("", start, region.vertices[0], location=machine.location)
            machine.transitions.append(first)
            region.vertices.append(start)
    machine.transitions += [
        parse_transition(text, vertices_by_name, line, log)
        for line, text in enumerate(transition_lines, 2)
    ]
    return machine


def parse_regions(tokens, machine, parent, regions):
    regions.append(Region("", machine, parent, location=machine.location))
    for token in tokens:
        if token == "}":
            return
        if token == "|":
            regions.append(Region("", machine, parent, location=machine.location))
        elif token == "{":
            state = regions[-1].vertices[-1]
            parse_regions(tokens, machine, state, state.regions)
        else:
            name, _, kind = token.partition(":")
            vertex = Vertex(name, regions[-1], kind or "state", location=machine.location)
            regions[-1].vertices.append(vertex)


def parse_transition(text, vertices_by_name, line, log):
    source, kind, target, events, guard, effect = TRANSITION_PATTERN.fullmatch(text).groups()
    location = SourceLocation("chart", line)
    transition = Transition(
        "",
        vertices_by_name[source],
        vertices_by_name[target],
        kind=TRANSITION_KINDS[kind],
        location=location,
    )
    for event in filter(None, events.split(", ")):
        if match := re.fullmatch(r"(after|when)\((.*)\)", event):
            kind = "time" if match[1] == "after" else "change"
            transition.triggers.append(
                Trigger("", kind, when=Ocl(match[2], location), location=location)
            )
        else:
            transition.triggers.append(Trigger(event, "named", location=location))
    transition.is_else = guard == "else"
    transition.guard = Ocl(guard, location) if guard and not transition.is_else else None
    if effect:
        transition.effect = parse_behavior(effect, location, log)
    return transition


def parse_behavior(text, location, log):
    """Return SOIL in which each statement that is a bare word logs that word."""
    statements = (
        log(statement) if statement.isidentifier() else statement for statement in text.split("; ")
    )
    return Soil("; ".join(statements), location)
