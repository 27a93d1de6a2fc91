"""Calls: a behavior bound to a target object, and the enumeration of its arguments."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import product

from umlrl.analysis.behaviors import Behavior
from umlrl.analysis.constants import ConstantEvaluator
from umlrl.analysis.hash_keys import UNHASHED, hash_as
from umlrl.analysis.objects import fits_in_slot
from umlrl.analysis.traversal import iter_precondition_clauses
from umlrl.interpreter.formatting import format_value
from umlrl.interpreter.values import Object, Value
from umlrl.ir.diagnostics import Diagnostics, InvalidModel, Limitation
from umlrl.ir.model.expressions import Variable
from umlrl.ir.model.metamodel import EnumLiteral, Operation
from umlrl.ir.model.text import Ocl
from umlrl.ir.model.trees import Expression
from umlrl.ir.model.types import INTEGER

MAX_CALL_COUNT = 1_000_000

type ChoicesByOperation = Mapping[Operation, Mapping[str, Ocl]]
"""Values for parameters, by parameter name, in the form of `Behavior.choices`."""


@dataclass(eq=False)
class BoundCall:
    """One action, event or start operation: a behavior applied to one object."""

    behavior: Behavior = field(metadata=hash_as("behaviour"))
    target: Object
    arguments: tuple[Value, ...] = ()
    """For an action, the values of `behavior.chosen_parameters`."""
    options: list[tuple[Value, ...]] = field(default_factory=list)
    """For an event, every tuple of such values."""
    label: str = field(default="", metadata=UNHASHED)
    """The name of a call that applies to the whole instance, whose `target` is arbitrary."""

    @property
    def name(self) -> str:
        """The name that users see, such as `tank.fill(2)`."""
        arguments = ", ".join(map(_format_argument, self.arguments))
        return self.label or f"{self.target.name}.{self.behavior.operation.name}({arguments})"


def list_behaviors(calls: Iterable[BoundCall]) -> list[Behavior]:
    """List the distinct behaviors of `calls`, in the order of first use."""
    return list(dict.fromkeys(call.behavior for call in calls))


def enumerate_arguments(
    calls: Iterable[BoundCall],
    assumed_choices: ChoicesByOperation,
    constants: ConstantEvaluator,
    diagnostics: Diagnostics,
) -> tuple[list[BoundCall], list[BoundCall]]:
    """Return the actions and the events among `calls`, with their arguments.

    An action becomes one call per tuple of arguments. An event has all tuples as its `options`.
    """
    actions, events = [], []
    for call in calls:
        behavior = call.behavior
        if behavior.role not in ("action", "event"):
            continue
        with diagnostics.catch_errors():
            choices = {**behavior.choices, **assumed_choices.get(behavior.operation, {})}
            tuples = _list_argument_tuples(call, choices, constants)
            if behavior.role == "action":
                actions += [replace(call, arguments=arguments) for arguments in tuples]
            else:
                events.append(replace(call, options=tuples))
        if len(actions) > MAX_CALL_COUNT:
            message = f"with `{behavior}`, there are over {MAX_CALL_COUNT:,} actions"
            raise _make_limit_error(behavior, message)
    return actions, events


def _list_argument_tuples(
    call: BoundCall, choices: Mapping[str, Ocl], constants: ConstantEvaluator
) -> list[tuple[Value, ...]]:
    """List the argument tuples of `call`, with the last argument varying fastest."""
    behavior, ranges = call.behavior, list[Sequence[Value]]()
    for parameter in behavior.chosen_parameters:
        name = parameter.name
        if choice := choices.get(name):
            items = constants.evaluate_mark(choice, f"the choice of `{name}`", call.target).items
            if None in items and (fits_in_slot(parameter.type) or behavior.reads_parameter(name)):
                message = f"a choice of `{name}` is undefined"
                raise InvalidModel.from_message(choice.location, message)
            ranges.append(list(dict.fromkeys(items)))
        elif (values := find_argument_range(parameter, call, constants)) is not None:
            ranges.append(values)
        else:
            message = f"argument `{name} : {parameter.type}` of `{behavior}` has no values"
            hint = "Give it a concrete type, or mark the operation @Internal()."
            raise InvalidModel([Limitation("error", message, behavior.operation.location, hint)])
    if math.prod(map(len, ranges)) > MAX_CALL_COUNT:
        message = f"`{behavior}` has over {MAX_CALL_COUNT:,} combinations of arguments"
        raise _make_limit_error(behavior, message)
    return list(product(*ranges))


def find_argument_range(
    parameter: Variable, call: BoundCall, constants: ConstantEvaluator
) -> Sequence[Value] | None:
    """Return the values that its type or preconditions allow `parameter`, or None if infinite."""
    if parameter.type is not INTEGER:
        return constants.objects.list_values(parameter.type)

    def is_parameter(node: Expression) -> bool:
        return isinstance(node, Variable) and node.name == parameter.name

    clauses = iter_precondition_clauses(call.behavior.operation)
    if bounds := constants.find_bounds(clauses, is_parameter, call.target):
        # Truncated because `len` overflows on a huge range.
        return range(bounds[0], bounds[1] + 1)[: MAX_CALL_COUNT + 1]
    return None


def _make_limit_error(behavior: Behavior, message: str) -> InvalidModel:
    hint = "Narrow them with @Choose."
    return InvalidModel.from_message(behavior.operation.location, message, hint)


def _format_argument(value: Value) -> str:
    return value.name if isinstance(value, Object | EnumLiteral) else format_value(value)
