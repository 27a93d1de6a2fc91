"""Write a model in USE's language."""

from collections.abc import Iterable, Iterator
from itertools import chain

from umlrl.frontend.readers.notations.annotations import format_annotation
from umlrl.frontend.syntax.parser import quote_name
from umlrl.ir.diagnostics import Diagnostics
from umlrl.ir.model.elements import Element
from umlrl.ir.model.metamodel import (
    Association,
    AssociationEnd,
    Attribute,
    Class,
    Invariant,
    Model,
    Operation,
    Parameter,
)
from umlrl.ir.model.text import Ocl
from umlrl.writers.ocl import format_soil_lines, format_type, format_use_ocl, indent_lines
from umlrl.writers.use_machines import (
    format_protocol_machine,
    format_trigger_body,
    iter_unsupported_elements,
)


def write_use(model: Model, diagnostics: Diagnostics) -> str:
    """Return a type-checked `model` as USE text, and warn about what USE cannot represent."""
    blocks: list[Iterable[str]] = [[*_format_marks(model), f"model {quote_name(model.name)}"]]
    for enumeration in model.enumerations:
        literals = ", ".join(quote_name(literal.name) for literal in enumeration.literals)
        declaration = f"enum {format_type(enumeration)} {{ {literals} }}"
        blocks.append([*_format_marks(enumeration), declaration])
    blocks += [_format_class(cls, diagnostics) for cls in model.classifiers]
    associations = [association for association in model.associations if not association.link_class]
    blocks += map(_format_association, associations)
    invariants = [invariant for cls in model.classifiers for invariant in cls.invariants]
    blocks += [["constraints"], *map(_format_invariant, invariants)] if invariants else []
    text = "\n".join("".join(f"{line}\n" for line in block) for block in blocks)
    if "_'" in text:
        message = "some names are written as `_'name'`, which umlrl reads and USE itself doesn't"
        diagnostics.add_note(model.location, message)
    return text


def _format_marks(element: Element) -> list[str]:
    return [
        format_annotation(mark)
        for mark in element.marks.values()
        if all(name == quote_name(name) for name in (mark.name, *mark.values))
    ]


def _format_section(title: str, lines: Iterable[str]) -> list[str]:
    body = indent_lines(lines)
    return [title, *body] if body else []


def _format_class(cls: Class, diagnostics: Diagnostics) -> Iterator[str]:
    if cls.kind == "interface" and any(not operation.is_query for operation in cls.operations):
        message = f"USE has no interfaces, so `{cls}` is a class, which may reorder the actions"
        diagnostics.add_warning(cls.location, message)
    yield from _format_marks(cls)
    keyword = "associationclass" if cls.association else cls.kind.replace("interface", "class")
    parents = " < " + ", ".join(map(format_type, cls.parents)) if cls.parents else ""
    yield f"{'abstract ' * cls.abstract}{keyword} {format_type(cls)}{parents}"
    if cls.association and not any(base.association for base in cls.get_linearization()[:-1]):
        yield from _format_section("between", chain(*map(_format_end, cls.association.ends)))
    machines = []
    for machine in cls.machines:
        if unsupported := next(iter_unsupported_elements(machine), None):
            element, construct = unsupported
            message = f"USE has no {construct}, so the state machine `{machine}` is left out"
            diagnostics.add_warning(element.location, message)
            yield f"-- {message}."
        else:
            machines.append(machine)
    triggers = {trigger.operation for machine in machines for trigger in machine.iter_triggers()}
    constructor = cls.get_constructor() if cls.kind == "dataType" else None
    yield from _format_section("attributes", _format_attributes(cls, diagnostics))
    lines = list(_format_constructor(cls))
    for operation in cls.operations:
        if operation is not constructor and (not operation.implicit or operation in triggers):
            lines += _format_operation(operation, diagnostics)
    yield from _format_section("operations", lines)
    yield from _format_section("statemachines", chain(*map(format_protocol_machine, machines)))
    whole_kind = cls.association and cls.association.kind != "association" and cls.association.kind
    yield f"{whole_kind} end" if whole_kind else "end"


def _format_attributes(cls: Class, diagnostics: Diagnostics) -> Iterator[str]:
    inherited = {name for parent in cls.parents for name in parent.get_all_attributes()}
    fields = {field.name for field in cls.get_constructor().parameters if cls.kind == "dataType"}
    for attribute in (attribute for attribute in cls.attributes if attribute.name not in fields):
        if attribute.name in inherited:
            message = f"USE can't redefine an attribute, so `{attribute}` is left out"
            diagnostics.add_warning(attribute.location, message)
            continue
        yield from _format_marks(attribute)
        declaration = _format_declaration(attribute)
        if text := attribute.derivation or attribute.initial:
            keyword = "derive" if attribute.derivation else "init"
            yield from _format_clause(f"{declaration} {keyword}:", text, ";")
        else:
            yield f"{declaration};"


def _format_constructor(cls: Class) -> Iterator[str]:
    """Yield a data type's constructor, whose parameters declare its fields in USE."""
    if cls.kind == "dataType" and (constructor := cls.get_constructor()).parameters:
        fields = (field for field in cls.get_all_attributes().values() if not field.derivation)
        inherited = [quote_name(field.name) for field in fields if field.owner is not cls]
        base_arguments = f"({', '.join(inherited)})" if inherited else ""
        yield f"{format_type(cls)}{_format_parameters(constructor.parameters)}{base_arguments}"
        yield from _format_conditions(constructor)


def _format_operation(operation: Operation, diagnostics: Diagnostics) -> Iterator[str]:
    if operation.name == operation.owner.name:
        message = f"a class has no constructor in USE, so `{operation}` is left out"
        diagnostics.add_warning(operation.location, message)
        return
    yield from _format_marks(operation)
    body = operation.body
    # USE has no visibility, and recognizes a query only by its body.
    is_hidden = body is None if operation.is_query else not operation.is_public
    if is_hidden and not operation.marks.keys() & {"Internal", "Event", "Start"}:
        yield "@Internal()"
    result = f" : {format_type(operation.result)}" if operation.result else ""
    head = f"{quote_name(operation.name)}{_format_parameters(operation.parameters)}{result}"
    is_specified = body is None and (operation.postconditions or operation.result)
    if isinstance(body, Ocl):
        yield from _format_clause(f"{head} =", body, ";")
    elif lines := format_soil_lines(body) if body else format_trigger_body(operation):
        yield from (head, "begin", *indent_lines(lines), "end")
    else:
        yield head if is_specified else f"{head} begin end"
    yield from _format_conditions(operation)


def _format_conditions(operation: Operation) -> Iterator[str]:
    for kind in ("pre", "post"):
        for constraint in operation.get_conditions(kind):
            head = f"{kind}:" if constraint.anonymous else f"{kind} {quote_name(constraint.name)}:"
            yield from indent_lines(
                [*_format_marks(constraint), *_format_clause(head, constraint.condition)]
            )


def _format_invariant(invariant: Invariant) -> Iterator[str]:
    variables = ", ".join(map(quote_name, invariant.variables))
    yield f"context {variables}{' : ' * bool(variables)}{format_type(invariant.owner)}"
    head = f"{'existential ' * invariant.existential}inv {quote_name(invariant.name)}:"
    yield from indent_lines([*_format_marks(invariant), *_format_clause(head, invariant.condition)])


def _format_association(association: Association) -> Iterator[str]:
    yield from _format_marks(association)
    yield f"{association.kind} {quote_name(association.name)} between"
    yield from indent_lines(line for end in association.ends for line in _format_end(end))
    yield "end"


def _format_end(end: AssociationEnd) -> Iterator[str]:
    yield from _format_marks(end)
    words = [f"{format_type(end.participant)}[{end.multiplicity}] role {quote_name(end.name)}"]
    words += ["ordered"] * end.ordered + ["union"] * end.union
    words += [f"subsets {quote_name(general.name)}" for general in end.subsets]
    words += [f"redefines {quote_name(general.name)}" for general in end.redefines]
    words += [f"qualifier {_format_parameters(end.qualifiers)}"] if end.qualifiers else []
    if end.derivation:
        sources = _format_parameters(end.derivation_parameters) if end.derivation_parameters else ""
        yield from _format_clause(f"{' '.join(words)} derived{sources} =", end.derivation, ";")
    else:
        yield " ".join(words)


def _format_parameters(parameters: list[Parameter]) -> str:
    return f"({', '.join(map(_format_declaration, parameters))})"


def _format_declaration(element: Attribute | Parameter) -> str:
    return f"{quote_name(element.name)} : {format_type(element.type)}"


def _format_clause(head: str, text: Ocl, tail: str = "") -> list[str]:
    """Return `head` and `text` on one line, or on separate lines if they are too long."""
    body = format_use_ocl(text) + tail
    if "\n" not in body and len(head) + len(body) < 90:
        return [f"{head} {body}"]
    return [head, *indent_lines(body.split("\n"))]
