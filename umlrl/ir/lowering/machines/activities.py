"""Lower do-activities: their completion, and the outputs that they repeat at each tick."""

from dataclasses import replace

from umlrl.ir.lowering.expression_builders import TRUE, build_and, build_standard_call
from umlrl.ir.lowering.machines.static_branches import is_exhaustive
from umlrl.ir.lowering.machines.topology import index_segments
from umlrl.ir.lowering.memoization import memoize_on_element
from umlrl.ir.lowering.statement_builders import (
    EMPTY_BLOCK,
    build_block,
    build_branch,
    build_in_state,
    build_self_read,
    build_self_write,
    is_empty,
)
from umlrl.ir.model.expressions import Expression
from umlrl.ir.model.metamodel import Attribute, Class, StateMachine, Vertex
from umlrl.ir.model.statements import (
    Assign,
    Block,
    Branch,
    For,
    Invocation,
    New,
    Perform,
    Statement,
    While,
)
from umlrl.ir.model.text import Soil
from umlrl.ir.model.trees import Node
from umlrl.ir.model.types import BOOLEAN

DEFAULT_FINISH_PROBABILITY = 0.2
"""The probability per tick with which a do-activity of unknown duration completes."""


@memoize_on_element
def get_done_flag(state: Vertex) -> Attribute | None:
    """Return the attribute that is true once the activity of the active `state` has completed."""
    operation = state.finish_operation
    if operation is None or state.activity is None:
        return None
    segments = index_segments(state.region.machine)[state]
    completions = [segment for segment in segments if not segment.main.triggers]
    is_simple = all(
        segment.sources == (state,) and segment.main.kind == "external" for segment in completions
    )
    # If the state is left in the same call, the flag need not be a variable of the plant.
    is_transient = is_simple and is_exhaustive(completions) and not state.regions
    name = f"{'$' * is_transient}{operation.name}.done"
    return Attribute(name, operation.owner, BOOLEAN, location=state.location)


@memoize_on_element
def get_started_flag(state: Vertex) -> Attribute | None:
    """Return the attribute that stops an activity's outputs from repeating in its first tick."""
    if is_empty(_get_outputs(state)):
        return None
    calls = (node for node in _get_outputs(state).walk() if isinstance(node, Invocation))
    # The solver tracks variables only, which matters if an output has an effect of its own.
    has_effect = any(_has_effect(call) for call in calls)
    machine = state.region.machine
    name = f"{'$' * (not has_effect)}{machine.name}.{state.region.name}.{state.name}.started"
    return Attribute(name, machine.owner, BOOLEAN, location=state.location)


def has_default_duration(state: Vertex) -> bool:
    """Return whether the event that completes the activity of `state` has its default mark."""
    mark = state.finish_operation.marks.get("Event") if state.finish_operation else None
    # A mark from the marks file has its location there.
    return mark is not None and mark.location == state.location


def get_activity_flags(machine: StateMachine) -> list[Attribute]:
    """Return the `done` and `started` attributes of all do-activities of `machine`."""
    states = (state for state in machine.iter_vertices() if state.activity)
    return [*filter(None, (get_done_flag(state), get_started_flag(state))) for state in states]


def build_is_done(cls: Class, state: Vertex) -> Expression:
    """Return the condition that no do-activity delays the completion of the active `state`."""
    flag = get_done_flag(state)
    return build_self_read(cls, flag, state.location) if flag else TRUE


def build_is_running(cls: Class, state: Vertex) -> Expression:
    """Return the condition that `state` is active and its do-activity has not completed."""
    return build_and([build_in_state(cls, state), _build_is_clear(cls, get_done_flag(state))])


def build_start(cls: Class, state: Vertex) -> Statement:
    """Return the statement that starts the do-activity of `state` on entry."""
    if state.activity is None:
        return EMPTY_BLOCK
    # A random or given start state may have the flag set while the state is inactive.
    done_flag = get_done_flag(state)
    restart = build_abort(cls, state) if done_flag and done_flag.name[0] != "$" else EMPTY_BLOCK
    return build_block(
        restart, state.activity.statement, _build_set_flag(cls, get_started_flag(state), True)
    )


def build_finish(cls: Class, state: Vertex) -> Statement:
    """Return the statement that marks the do-activity of `state` as completed."""
    return _build_set_flag(cls, get_done_flag(state), True)


def build_abort(cls: Class, state: Vertex) -> Statement:
    """Return the statement that resets the do-activity of `state` on exit."""
    return _build_set_flag(cls, get_done_flag(state), False)


def build_repeated_outputs(cls: Class) -> Statement:
    """Return the statement that repeats the outputs of activities started in earlier ticks."""
    statements = []
    for state, flag in _get_started_flags(cls):
        is_due = build_and([build_is_running(cls, state), _build_is_clear(cls, flag)])
        statements.append(build_branch(is_due, _get_outputs(state)))
    return build_block(*statements)


def build_end_of_tick(cls: Class) -> Statement:
    """Return the statement that clears all `started` flags of `cls`."""
    return build_block(*(_build_set_flag(cls, flag, False) for _, flag in _get_started_flags(cls)))


def _get_started_flags(cls: Class) -> list[tuple[Vertex, Attribute]]:
    vertices = (*machine.iter_vertices() for machine in cls.get_all_machines())
    states = (state for state in vertices if state.activity)
    return [(state, flag) for state in states if (flag := get_started_flag(state))]


def _build_is_clear(cls: Class, flag: Attribute | None) -> Expression:
    return build_standard_call("not", build_self_read(cls, flag, flag.location)) if flag else TRUE


def _build_set_flag(cls: Class, flag: Attribute | None, value: bool) -> Statement:
    return build_self_write(cls, flag, value, flag.location) if flag else EMPTY_BLOCK


def _has_effect(call: Invocation) -> bool:
    body = call.operation.body
    has_statements = isinstance(body, Soil) and not is_empty(body.statement)
    return has_statements or bool(call.operation.postconditions)


@memoize_on_element
def _get_outputs(state: Vertex) -> Statement:
    if state.activity and any(map(_is_output, state.activity.statement.walk())):
        return _select_outputs(state.activity.statement)
    return EMPTY_BLOCK


def _is_output(node: Node) -> bool:
    match node:
        case Perform(Invocation(operation=operation)):
            return "Output" in operation.marks
    return False


def _select_outputs(statement: Statement) -> Statement:
    """Keep the output calls, with the conditions and local variables that they depend on."""
    match statement:
        case Block(statements, declared):
            return build_block(*map(_select_outputs, statements), declared=declared)
        case Branch(condition, then, otherwise):
            return build_branch(condition, _select_outputs(then), _select_outputs(otherwise))
        case While(condition, body):
            return build_branch(condition, _select_outputs(body))
        case For(body=body):
            return replace(statement, body=_select_outputs(body))
        case Assign(value=Invocation() | New()):
            return EMPTY_BLOCK
    return statement if isinstance(statement, Assign) or _is_output(statement) else EMPTY_BLOCK
