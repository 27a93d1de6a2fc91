"""Infer values for the parameters of actions and events that have no finite range."""

import math
from collections.abc import Iterable
from contextlib import suppress

from umlrl.analysis.behaviors import Behavior
from umlrl.analysis.calls import BoundCall, ChoicesByOperation, find_argument_range, list_behaviors
from umlrl.analysis.constants import ConstantEvaluator
from umlrl.analysis.inference.literals import contains_object, describe_values, format_sequence
from umlrl.analysis.inference.samples import ValueSampler, truncate_columns
from umlrl.analysis.traversal import iter_precondition_clauses
from umlrl.analysis.tree_builders import build_constant_sequence, is_closed
from umlrl.interpreter.values import EvaluationError, Value
from umlrl.ir.diagnostics import Assumption, Diagnostics, MarksTables
from umlrl.ir.lowering.variable_binding import collect_free_names
from umlrl.ir.model.metamodel import Class, Operation, Parameter
from umlrl.ir.model.text import Ocl
from umlrl.ir.model.trees import Expression
from umlrl.ir.model.types import INTEGER, REAL
from umlrl.runtime.core.assumptions import AssumptionKind

_MAX_NUMBER_COUNT = 10
_MAX_COMBINATION_COUNT = 64


def infer_choices(
    calls: Iterable[BoundCall],
    sampler: ValueSampler,
    constants: ConstantEvaluator,
    diagnostics: Diagnostics,
) -> ChoicesByOperation:
    """Return the values that `@Choose` would give such parameters, and record the assumptions."""
    groups: dict[Operation, list[BoundCall]] = {}
    for call in calls:
        if call.behavior.role in ("action", "event") and call.behavior.chosen_parameters:
            groups.setdefault(call.behavior.operation, []).append(call)
    choices = {}
    assumed: set[tuple[Class, str, str]] = set()
    for operation in sorted(groups, key=lambda operation: len(operation.owner.get_linearization())):
        ancestors = operation.owner.get_linearization()
        sizes = _count_values(groups[operation], constants)
        # An override would inherit its parent's table, even where it bounds the argument.
        names = {
            name
            for name, size in sizes.items()
            if math.isinf(size) or any((cls, operation.name, name) in assumed for cls in ancestors)
        }
        if names:
            # A wide range would multiply the combinations of the other arguments.
            names |= {name for name, size in sizes.items() if size > _MAX_COMBINATION_COUNT}
            assumed |= {(operation.owner, operation.name, name) for name in names}
            behaviors = list_behaviors(groups[operation])
            samples = _sample_parameters(behaviors, names, sampler, constants)
            choices[operation] = _assume_choices(behaviors[0], samples, diagnostics)
    return choices


def _count_values(calls: list[BoundCall], constants: ConstantEvaluator) -> dict[str, float]:
    """Count the values of each parameter that neither its type nor `@Choose` enumerates."""
    behavior, sizes = calls[0].behavior, {}
    for parameter in behavior.chosen_parameters:
        is_finite = constants.objects.list_values(parameter.type) is not None
        if not is_finite and parameter.name not in behavior.choices:
            ranges = (find_argument_range(parameter, call, constants) for call in calls)
            sizes[parameter.name] = max(math.inf if r is None else len(r) for r in ranges)
    return sizes


def _sample_parameters(
    behaviors: list[Behavior], names: set[str], sampler: ValueSampler, constants: ConstantEvaluator
) -> dict[Parameter, list[Value]]:
    """Sample the parameters in `names`, without values that a precondition always rejects."""
    operation, samples = behaviors[0].operation, {}
    clauses = list(filter(is_closed, iter_precondition_clauses(operation)))
    for index, parameter in enumerate(operation.parameters):
        if (name := parameter.name) not in names:
            continue
        tests = [clause for clause in clauses if collect_free_names(clause) == {name}]
        values = sampler.sample_parameter(operation, index)
        values = [v for v in values if _is_satisfied(tests, {name: v}, constants)] or values
        if values:
            is_number = parameter.type in (INTEGER, REAL)
            samples[parameter] = values[:_MAX_NUMBER_COUNT] if is_number else values
        elif not any(behavior.reads_parameter(name) for behavior in behaviors):
            # Its type has no values, as for an untyped parameter in XMI, but nothing reads it.
            samples[parameter] = [None]
    columns = truncate_columns(list(samples.values()), _MAX_COMBINATION_COUNT)
    return dict(zip(samples, columns, strict=True))


def _is_satisfied(
    conditions: list[Expression], variables: dict[str, Value], constants: ConstantEvaluator
) -> bool:
    with suppress(EvaluationError):
        return all(constants.evaluate(condition, variables) is True for condition in conditions)
    return False


def _assume_choices(
    behavior: Behavior, samples: dict[Parameter, list[Value]], diagnostics: Diagnostics
) -> dict[str, Ocl]:
    operation, choices, descriptions = behavior.operation, {}, []
    table = {name: text.text for name, text in behavior.choices.items()}

    def record_assumption(element: str, description: str, tables: MarksTables) -> None:
        kind, message = AssumptionKind.ARGUMENT, f"in `{operation}`, {description}"
        diagnostics.add_assumption(Assumption(kind, element, operation.location, message, tables))

    for parameter, values in samples.items():
        if parameter.type in (INTEGER, REAL):
            values.sort()
        name, tree = parameter.name, build_constant_sequence(values, parameter.type)
        choices[name] = Ocl(format_sequence(values), operation.location, tree=tree)
        description = f"`{name}` takes {describe_values(values)}"
        if any(map(contains_object, values)):
            record_assumption(f"{operation}({name})", description, {})
        else:
            table[name] = choices[name].text
            descriptions.append(description)
    if descriptions:
        element = str(operation)
        record_assumption(element, "; ".join(descriptions), {element: {"Choose": table}})
    return choices
