"""Collect the calls of an MDP. Their order here fixes action indices and the order of events."""

from collections.abc import Callable, Iterable
from itertools import chain, product

from umlrl.analysis.behaviors import Behavior, BehaviorRole, BehaviorTable
from umlrl.analysis.calls import BoundCall
from umlrl.analysis.dependencies import CallGraph
from umlrl.analysis.inputs import bind_inputs
from umlrl.analysis.inventory import is_callable
from umlrl.analysis.marks import has_input_or_output
from umlrl.analysis.reconfigurations import build_reconfigurations, list_reconfigurable_features
from umlrl.interpreter.graph import ObjectGraph
from umlrl.interpreter.values import Object
from umlrl.ir.diagnostics import Diagnostics
from umlrl.ir.lowering.machines.reactions import build_initial_completions
from umlrl.ir.lowering.machines.ticks import lower_tick
from umlrl.ir.lowering.statement_builders import is_empty
from umlrl.ir.model.metamodel import Class, Operation
from umlrl.ir.model.trees import Statement


def collect_calls(
    behaviors: BehaviorTable,
    call_graph: CallGraph,
    has_other_dynamics: bool,
    diagnostics: Diagnostics,
) -> tuple[list[BoundCall], list[BoundCall]]:
    """Bind operations, reconfigurations, inputs and state machines to their objects.

    Args:
        behaviors: Builds the behavior of each call.
        call_graph: Determines whether any operation writes the state.
        has_other_dynamics: Whether an extension changes the state. If nothing does, the agent sets
            the attributes.
        diagnostics: Receives the errors in marks.

    Returns:
        The calls of every role, still without arguments, and the completions, which run at the end
        of every tick.
    """
    # The completion events of object creation precede every other event, and start operations.
    calls = _bind_machines(behaviors, build_initial_completions, "completeCreation", "start")
    objects, operation_calls = behaviors.objects, _bind_operations(behaviors)
    effects = {call.behavior.effect for call in chain.from_iterable(operation_calls.values())}
    is_driven = has_other_dynamics or has_input_or_output(objects.model)
    is_static = not (is_driven or any(map(call_graph.get_writes, effects)))
    for cls in objects.model.classes:
        calls += operation_calls[cls]
        for feature in list_reconfigurable_features(cls, objects, is_static):
            reconfigurations = build_reconfigurations(feature, objects, diagnostics)
            actions = list(map(behaviors.lower_behavior, reconfigurations))
            targets = objects.get_instances(cls)
            calls += [BoundCall(action, target) for target in targets for action in actions]
    completions = _bind_machines(behaviors, lower_tick, "complete", "event")
    # Inputs are sampled after a tick's events, and before the transitions that wait for them.
    at_reset, at_tick = bind_inputs(behaviors, diagnostics)
    return at_reset + calls, at_tick + completions


def _bind_operations(behaviors: BehaviorTable) -> dict[Class, list[BoundCall]]:
    """Bind each non-query operation to its objects, under the class that first declares it."""
    objects = behaviors.objects
    calls: dict[Class, list[BoundCall]] = {cls: [] for cls in objects.model.classes}
    bound: set[tuple[Object, str]] = set()
    for cls, class_calls in calls.items():
        inherited = {name for parent in cls.parents for name in parent.get_all_operations()}
        names = [operation.name for operation in cls.operations if operation.name not in inherited]
        interfaces = (owner for owner in cls.get_linearization() if owner.kind == "interface")
        names += [operation.name for owner in interfaces for operation in owner.operations]
        for name, target in product(names, objects.get_instances(cls)):
            operation = target.cls.get_all_operations()[name]
            if is_callable(operation) and (target, name) not in bound:
                bound.add((target, name))
                class_calls.append(BoundCall(behaviors.get_behavior(target.cls, name), target))
    return calls


def _bind_machines(
    behaviors: BehaviorTable,
    lower: Callable[[Class], Statement | None],
    name: str,
    role: BehaviorRole,
) -> list[BoundCall]:
    """Return a call of the implicit operation `name` on each object that `lower` has code for."""
    objects, by_class = behaviors.objects.all, dict[Class, Behavior]()
    for cls in dict.fromkeys(obj.cls for obj in objects):
        if (effect := lower(cls)) is not None and not is_empty(effect):
            operation = Operation(name, cls, location=effect.location, implicit=True)
            by_class[cls] = behaviors.lower_behavior(Behavior(operation, cls, (), effect, role))
    return [BoundCall(by_class[obj.cls], obj) for obj in objects if obj.cls in by_class]


def select_start_calls(calls: Iterable[BoundCall], graph: ObjectGraph) -> list[BoundCall]:
    """Return the calls that run at a reset. Spare objects of pools do not exist then."""
    starts = (call for call in calls if call.behavior.role == "start")
    return [call for call in starts if graph.has_object(call.target)]
