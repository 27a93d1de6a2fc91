"""`@Input`: an attribute that the plant samples at every reset and at every tick."""

from umlrl.analysis.behaviors import Behavior, BehaviorRole, BehaviorTable
from umlrl.analysis.calls import BoundCall
from umlrl.analysis.draws import read_draw
from umlrl.analysis.marks import get_mark_values
from umlrl.analysis.traversal import iter_attributes
from umlrl.frontend.syntax.parser import quote_name
from umlrl.frontend.typecheck.checker import NameScope
from umlrl.ir.diagnostics import Diagnostics, InvalidModel
from umlrl.ir.model.elements import Mark
from umlrl.ir.model.expressions import Variable
from umlrl.ir.model.metamodel import Attribute, Enumeration, Operation, Parameter
from umlrl.ir.model.statements import SetAttribute
from umlrl.ir.model.text import Text
from umlrl.ir.model.types import BOOLEAN, INTEGER, REAL

_CONFLICTING_MARKS = ("Parameter", "Reconfigurable")
_BIN_COUNT_OCL = """
    let gaps = v->collect(a | v->select(b | b > a)->collect(b | b - a)) in
    if gaps->isEmpty() then 1 else ((v->max() - v->min()) / gaps->min() + 1).round().min(1000) endif
"""
"""Enough bins to distinguish the values `v` of a Real, so that a tabular agent can learn."""


def bind_inputs(
    behaviors: BehaviorTable, diagnostics: Diagnostics
) -> tuple[list[BoundCall], list[BoundCall]]:
    """Return the calls that sample each input at a reset, and those that do so at a tick.

    A numeric input with `values` and no `@Range` gets a `@Range` mark that covers them.
    """
    objects = behaviors.objects
    calls: dict[BehaviorRole, list[BoundCall]] = {"event": [], "start": []}
    for attribute in iter_attributes(objects.model):
        if "Input" not in attribute.marks:
            continue
        with diagnostics.catch_errors():
            cls, location = attribute.owner, attribute.location
            value, scope = Variable("value", type=attribute.type), NameScope(objects.model, cls)
            if (draw := read_draw(value, _get_distribution(attribute), scope, diagnostics)) is None:
                continue
            _add_default_range(attribute)
            parameters = [Parameter(value.name, value.type)]
            operation = Operation(f"{attribute.name}.sample", cls, parameters, location=location)
            effect = SetAttribute(Variable("self", type=cls), attribute, value, location=location)
            for role, role_calls in calls.items():
                behavior = Behavior(operation, cls, (), effect, role, input=attribute)
                behavior.draws[value.name] = draw
                behaviors.lower_behavior(behavior)
                role_calls += [BoundCall(behavior, target) for target in objects.get_instances(cls)]
    return calls["start"], calls["event"]


def _get_distribution(attribute: Attribute) -> Text:
    """Return the text of a uniform distribution. Raise InvalidModel if there are no values."""
    location, type_ = attribute.marks["Input"].location, attribute.type
    for name in filter(attribute.marks.__contains__, _CONFLICTING_MARKS):
        message = f"`{attribute}` cannot be both @Input and @{name}"
        raise InvalidModel.from_message(location, message)
    if values := get_mark_values(attribute, "Input").get("values"):
        return Text(f"choice({values.text})", values.location)
    if type_ is BOOLEAN:
        return Text("bernoulli(0.5)", location)
    if isinstance(type_, Enumeration):
        return Text(f"choice({quote_name(type_.name)}.allInstances())", location)
    bounds = get_mark_values(attribute, "Range")
    if type_ in (INTEGER, REAL) and bounds.keys() >= {"min", "max"}:
        return Text(f"uniform({bounds['min'].text}, {bounds['max'].text})", location)
    message = f"the input `{attribute}` has no values to take"
    hint = 'Write @Input(values="Sequence{...}"), or give a number a @Range with min and max.'
    raise InvalidModel.from_message(location, message, hint)


def _add_default_range(attribute: Attribute) -> None:
    values = get_mark_values(attribute, "Input").get("values")
    if values and attribute.type in (INTEGER, REAL):
        formulas = {"min": "v->min()", "max": "v->max()"}
        if attribute.type is REAL:
            formulas["bins"] = _BIN_COUNT_OCL
        binding = f"let v = ({values.text})->asSet() in"
        bounds = {key: Text(f"{binding} {body}", values.location) for key, body in formulas.items()}
        attribute.marks.setdefault("Range", Mark("Range", bounds, values.location))
