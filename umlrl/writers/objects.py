"""Write an object graph as a SOIL script, and list its links and slots for both formats."""

from collections.abc import Iterator
from functools import partial

from umlrl.frontend.syntax.parser import quote_name
from umlrl.interpreter.graph import ObjectGraph
from umlrl.interpreter.interpreter import Interpreter
from umlrl.interpreter.values import Collection, EvaluationError, Link, Object, Record, get_serial
from umlrl.ir.diagnostics import Diagnostics
from umlrl.ir.model.expressions import Constant
from umlrl.ir.model.metamodel import Attribute
from umlrl.writers.ocl import format_literal, format_participants, format_record, format_type


def write_soil(graph: ObjectGraph) -> str:
    """Return a script that recreates the objects, links and values of `graph` in their order."""
    elements: list[Object | Link] = [*graph.objects, *list_links(graph)]
    commands = []
    for item in sorted(elements, key=get_serial):
        if isinstance(item, Object):
            between = f" between {_format_link(item.link)}" if item.link else ""
            commands.append(f"new {format_type(item.cls)}({format_literal(item.name)}){between}")
        elif item.object is None:
            commands.append(f"insert {_format_link(item)} into {quote_name(item.association.name)}")
    for obj in graph.objects:
        for attribute, value in iter_slots(obj):
            target = f"{format_value_expression(obj)}.{quote_name(attribute.name)}"
            commands.append(f"{target} := {format_value_expression(value)}")
    return "".join(f"!{command}\n" for command in commands)


def list_links(graph: ObjectGraph) -> list[Link]:
    """Return all stored links of `graph`, in creation order."""
    links = {link for obj in graph.objects for link in graph.get_links_of(obj)}
    return sorted(links, key=get_serial)


def iter_slots(obj: Object) -> Iterator[tuple[Attribute, object]]:
    """Yield each stored attribute of `obj` with its value, unless that is a constant default."""
    for attribute in obj.cls.get_all_attributes().values():
        initial = attribute.initial.tree if attribute.initial else Constant(None, type=obj.cls)
        value = obj.values.get(attribute)
        is_default = isinstance(initial, Constant) and initial.value == value
        if not (attribute.derivation or is_default):
            yield attribute, value


def format_value_expression(value: object) -> str:
    """Return an OCL expression that evaluates to the interpreter value `value`."""
    if isinstance(value, Object):
        return f"@{quote_name(value.name)}"
    if isinstance(value, Collection):
        return f"{value.kind}{{{', '.join(map(format_value_expression, value.items))}}}"
    if isinstance(value, Record):
        return format_record(value.type, map(format_value_expression, value.parts))
    return format_literal(value)


def warn_about_lost_states(graph: ObjectGraph, diagnostics: Diagnostics) -> None:
    """Warn about objects that have left their initial states, which no format records."""
    interpreter = Interpreter(ObjectGraph(graph.model), defers_completions=True)
    for obj in graph.objects:
        if obj.link or not obj.cls.get_all_machines():
            continue
        try:
            new = interpreter.run_atomically(partial(interpreter.create_object, obj.cls, obj.name))
        except EvaluationError:
            continue
        for machine in obj.cls.get_all_machines():
            variables = [region.variable for region in machine.iter_regions() if region.literals]
            if any(obj.values.get(variable) != new.values.get(variable) for variable in variables):
                message = f"`{obj}` has left the initial state of `{machine}`, and restarts there"
                hint = "Advance it in a @Start operation."
                diagnostics.add_warning(machine.location, message, hint)


def _format_link(link: Link) -> str:
    return format_participants(link.participants, link.qualifiers, format_value_expression)
