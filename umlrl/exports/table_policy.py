"""Read a table policy's own states and actions, for models that cannot be enumerated."""

from collections.abc import Iterable

import numpy as np

from umlrl.analysis.calls import BoundCall
from umlrl.analysis.spec import MdpSpec
from umlrl.codegen.compilation import Compilation
from umlrl.exports.decision_matrix import DecisionMatrix, build_inputs
from umlrl.exports.inputs import ControllerInput
from umlrl.exports.interventions import Interventions
from umlrl.ir.model import expressions as ocl
from umlrl.ir.model.metamodel import Attribute, Operation
from umlrl.ir.model.trees import Node
from umlrl.ir.model.types import REAL
from umlrl.runtime.core.buffers import Int8Buffer
from umlrl.runtime.core.state import EPISODE_FAILURE, State
from umlrl.runtime.core.stepper import COMMAND_EVALUATE_STATE, COMMAND_STEP, run_command
from umlrl.runtime.core.support.sampling import find_valid_action
from umlrl.runtime.core.variables import NONE
from umlrl.runtime.decisions.verdicts import NO_ACTION, STATUSES
from umlrl.runtime.decisions.violations import find_violating_actions
from umlrl.runtime.jit.engine import create_engine, seed_engine
from umlrl.runtime.jit.loops import call_compiled, generate_chunk_ranges, reserve_buffers
from umlrl.runtime.policies.table import TablePolicy, look_up_action
from umlrl.runtime.state_space.state_table import StateTable, unpack_state

ROLLOUT_COUNT = 20


class RowEvaluation:
    """What running the model shows about each row of `policy`."""

    horizon: int
    is_safe: Int8Buffer
    masks: Int8Buffer
    can_recover: Int8Buffer
    """Whether the row is safe, or one of ROLLOUT_COUNT rollouts reached a safe state."""

    def __init__(self, policy: TablePolicy) -> None:
        metadata, engine = policy.plant.metadata, create_engine(policy.plant)
        self.horizon = metadata.task.horizon
        reserve_buffers(self, len(policy), "is_safe", "can_recover")
        reserve_buffers(self, len(policy) * len(metadata.actions), "masks")
        seed_engine(engine, 0)
        for start, stop in generate_chunk_ranges(len(policy)):
            call_compiled(evaluate_rows, engine, policy.table, policy, self, start, stop)


def evaluate_rows(
    state: State, table: StateTable, policy: TablePolicy, rows: RowEvaluation, start: int, stop: int
) -> int:
    """Fill `rows` for the rows of `table` from `start` up to `stop`."""
    for row in range(start, stop):
        for _ in range(ROLLOUT_COUNT):
            unpack_state(state, table, row)
            run_command(state, COMMAND_EVALUATE_STATE, 0)
            rows.is_safe[row] = state.is_safe
            for action in range(state.action_count):
                rows.masks[row * state.action_count + action] = state.mask[action]
            if run_rollout(state, table, policy, rows.horizon):
                rows.can_recover[row] = 1
                break
    return 0


def run_rollout(state: State, table: StateTable, policy: TablePolicy, horizon: int) -> int:
    """Return whether `policy` leads the evaluated `state` to safety within `horizon` steps."""
    for _ in range(horizon):
        if state.is_safe or not state.valid_action_count:
            break
        action = look_up_action(state, table, policy)
        if action == NONE or not state.mask[action]:
            action = find_valid_action(state, 0)
        if run_command(state, COMMAND_STEP, action) == EPISODE_FAILURE:
            return 0
    return state.is_safe


def read_table_policy(compilation: Compilation, policy: TablePolicy) -> DecisionMatrix:
    """Return the rows of `policy` as a matrix. It stops where an action is invalid or unsafe."""
    plant, spec, stored = policy.plant, compilation.spec, policy.to_stored()
    names, actions = list(plant.metadata.actions), np.array(policy.actions)
    evaluation = RowEvaluation(policy)
    masks = np.asarray(evaluation.masks).reshape(len(policy), len(names)).T != 0

    permits, conditions, is_current = [], [], np.ones(len(policy), bool)
    if stored.is_binned:
        for index, action in enumerate(spec.actions):
            if _is_validity_real_dependent(compilation, action, spec.affected_checks[index]):
                mask = masks[index + spec.task.idle] = stored.masks[index + spec.task.idle]
                permit = ControllerInput("permit", None, action.name, [0, 1], [0, 1], [0, 1])
                permits.append((permit, mask))
        # The mask is part of a row's key, so a row with another mask is never looked up.
        is_current = (masks == stored.masks).all(axis=0)
        conditions = _find_caller_conditions(spec)

    is_safe = (np.asarray(evaluation.is_safe) != 0) & ("safe" not in conditions)
    rows = np.arange(len(policy), dtype=np.int32)
    is_usable = masks[actions, rows] & (np.asarray(evaluation.can_recover) != 0)
    is_usable &= ~find_violating_actions(plant, policy.table, rows, actions)
    answers = np.where(is_usable, actions, NONE)
    if spec.task.until == "safe":
        names += [NO_ACTION] * (not spec.task.idle)
        answers[is_safe] = names.index(NO_ACTION)
    statuses = np.where(is_safe, STATUSES.index("monitoring"), STATUSES.index("reconfiguring"))
    statuses[answers == NONE] = STATUSES.index("stopped")
    inputs, levels = build_inputs(plant, policy.table.layout, stored.states, permits)
    return DecisionMatrix(
        compilation,
        plant,
        inputs,
        levels[:, is_current],
        names,
        answers[is_current],
        statuses[is_current],
        Interventions(stopped=int((answers[is_current] == NONE).sum())),
        caller_conditions=conditions,
    )


def _find_caller_conditions(spec: MdpSpec) -> list[str]:
    """Return the conditions of a status that may differ between two values of one bin."""
    expressions: dict[str, list[Node]] = {
        "safe": [spec.conditions[check.invariant] for check in spec.checks],
        "failed": [_build_query_call(query) for query in spec.failure_queries],
    }
    return [name for name, nodes in expressions.items() if _has_real_dependency(spec, nodes)]


def _build_query_call(query: Operation) -> Node:
    assert query.result is not None
    return ocl.QueryCall(ocl.Variable("self", type=query.owner), query, (), type=query.result)


def _is_validity_real_dependent(
    compilation: Compilation, action: BoundCall, affected_checks: list[int]
) -> bool:
    """Return whether `action` may be valid in one part of a bin, and invalid in another."""
    spec, behavior = compilation.spec, action.behavior
    outcome = [
        behavior.effect,
        *(operand for draw in behavior.draws.values() for operand in draw.operands),
        *(spec.conditions[spec.checks[index].invariant] for index in affected_checks),
    ]
    is_tried = behavior in compilation.actions.trial_behaviors
    return _has_real_dependency(spec, [*behavior.guards, *outcome * is_tried])


def _has_real_dependency(spec: MdpSpec, nodes: Iterable[Node]) -> bool:
    reals = {
        feature
        for feature, column in spec.layout.columns.items()
        if isinstance(feature, Attribute) and feature.type is REAL
        if column.first_slot < spec.mutable_slot_count
    }
    return any(reals & spec.call_graph.get_reads(node) for node in nodes)
