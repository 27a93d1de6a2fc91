"""Record an assumption together with the mark that implements it."""

from collections.abc import Mapping

from umlrl.ir.diagnostics import Assumption, Diagnostics
from umlrl.ir.model.elements import Mark
from umlrl.ir.model.metamodel import AssociationEnd, Attribute, Class
from umlrl.ir.model.text import Text
from umlrl.runtime.core.assumptions import AssumptionKind


def assume_mark(
    kind: AssumptionKind,
    element: Attribute | Class | AssociationEnd,
    name: str,
    values: Mapping[str, str | int],
    message: str,
    diagnostics: Diagnostics,
) -> None:
    """Add `values` to the mark `name` of `element`, as its table in the marks file would."""
    mark = element.marks.setdefault(name, Mark(name, location=element.location))
    mark.values |= {key: Text(str(value), element.location) for key, value in values.items()}
    table_name = get_table_name(element)
    tables = {table_name: {name: dict(values)}}
    diagnostics.add_assumption(Assumption(kind, table_name, element.location, message, tables))


def get_table_name(element: Attribute | Class | AssociationEnd) -> str:
    """Return the name of the table for `element` in the marks file."""
    if isinstance(element, AssociationEnd):
        return f"{element.opposite.participant.name}::{element.name}"
    return str(element)
