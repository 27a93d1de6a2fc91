"""Decide on one state: from a cache, the knowledge base or a deep policy, or by learning."""

from collections.abc import Hashable, Mapping
from typing import Any, Literal, NamedTuple

from ..core.collections import expand_collections
from ..core.plant import Plant
from ..core.state import EPISODE_FAILURE, EPISODE_SUCCESS, format_state
from ..core.stepper import COMMAND_EVALUATE_STEP, PHASE_ACTION, call_interpreted, run_command
from ..decisions.table import is_known_to_be_enumerable
from ..decisions.verdicts import NO_ACTION, Status, Verdict
from ..decisions.violations import MAX_VIOLATION_PROBABILITY, estimate_violation_probability
from ..deep.policy import DeepPolicy
from ..policies.matching import StoredTable
from ..policies.policy import Policy
from ..policies.table import TablePolicy
from ..storage.errors import ModelError, format_names
from ..verification.shield import is_covered_by_shield
from .deep_validation import DeepPolicyValidator
from .knowledge import KnowledgeBase
from .learner import OnlineLearner
from .results import OnlineLearningStatistics, StateAnswer

type ControllerStatus = Status | Literal["learning"]

MAX_CACHED_VALUES = 2_000_000
"""The total length of the keys in the decision cache."""
MAX_PLAN_LENGTH = 20


class Decision(NamedTuple):
    """The controller's answer to one state."""

    action: str | None
    """None if the plant must be stopped."""
    status: ControllerStatus
    failing: tuple[str, ...]
    """The invariants that do not hold."""
    reason: str = ""
    """Why the plant must be stopped."""
    proven: bool = True
    """Whether the decision follows from all reachable states, and not only from simulations."""
    learning: OnlineLearningStatistics | None = None
    """The cost of learning the decision, if the state was unknown."""


class Decider:
    """Makes the decisions for one plant and one policy. A controller that adapts creates another.

    `policy` is followed. `fallback` is a stale policy, for the states that have no exact answer.
    """

    def __init__(
        self,
        plant: Plant,
        knowledge_base: KnowledgeBase,
        policy: Policy | None,
        fallback: StoredTable | DeepPolicy | None,
        seed: int,
    ) -> None:
        self.plant = plant
        self.source = fallback if policy is None else policy
        self._validator = None
        if isinstance(self.source, DeepPolicy):
            self._validator = DeepPolicyValidator(self.source, seed)
        table = policy.to_stored() if isinstance(policy, TablePolicy) else fallback
        warm_start = table if isinstance(table, StoredTable) else None
        self._learner = OnlineLearner(plant, knowledge_base, policy, warm_start, seed)
        self.knowledge = self._learner.knowledge
        self._state = plant.create_state()
        self._action_indices = {name: index for index, name in enumerate(plant.metadata.actions)}
        self._is_enumerable = is_known_to_be_enumerable(plant.metadata)
        self._cached_decisions: dict[tuple[Hashable, ...], Decision] = {}

    def find_decision(self, values: Mapping[str, Any]) -> Decision | None:
        """Return the decision for the state `values`, or None if it has to be learned."""
        decision = self._cached_decisions.get(key := _build_cache_key(values))
        if decision is None and (answer := self._find_answer(self._load_state(values))):
            self._cache_decision(key, decision := self._build_decision(answer))
        return decision

    def learn_decision(self, values: Mapping[str, Any]) -> Decision:
        """Learn the decision for the state `values`: exactly if possible, or by simulation."""
        state, termination = self._state, self._load_state(values)
        if self.plant.shield is not None and not is_covered_by_shield(state):
            raise ModelError(
                "The shield covers only the states that the model can reach, "
                f"and not {format_state(state)}."
            )
        result = self._learner.solve_exactly(state)
        if result is None and (answer := self._find_answer(termination)):
            return self._build_decision(answer)
        result = result or self._learner.learn_by_simulation(state)
        if result.answers:
            self._cached_decisions.clear()  # They may have replaced older answers.
        decision = self._build_decision(result.answer, result.statistics.steps)
        self._cache_decision(_build_cache_key(values), decision)
        return decision._replace(learning=result.statistics)

    def plan_actions(self, values: Mapping[str, Any]) -> list[str]:
        """Return the known actions from the state `values` on, assuming that no event fires."""
        actions: list[str] = []
        state, visited, termination = self._state, set(), self._load_state(values)
        while not (termination or state.is_safe or len(actions) == MAX_PLAN_LENGTH):
            if state.ints.tobytes() in visited:
                break
            visited.add(state.ints.tobytes())
            answer = self._find_answer(termination) or self.knowledge.find_answer(state)
            if answer is None or answer.action is None or answer.action not in self._action_indices:
                break
            if answer.action == NO_ACTION and answer.verdict is Verdict.DEGRADED:
                break
            actions.append(answer.action)
            termination = self._evaluate_termination(answer.action)
        return actions

    def _find_answer(self, termination: int) -> StateAnswer | None:
        """Return the known answer for the loaded state, whose status is `termination`."""
        state, exact_solver = self._state, self._learner.exact_solver
        if termination == EPISODE_FAILURE:
            return StateAnswer(None, Verdict.FAILED)
        if answer := exact_solver.get_answer(state):
            return answer
        if termination == EPISODE_SUCCESS:
            return StateAnswer(NO_ACTION, Verdict.MONITORING if self._is_enumerable else None)
        # States that share their bins need not share a path to safety, so each is validated.
        needs_validation = self.knowledge.layout.is_binned and not state.is_safe
        stored = None if needs_validation else self.knowledge.find_answer(state)
        if stored and stored.verdict:
            return stored
        if exact_solver.can_enumerate and (self._validator or exact_solver.has_reals):
            return None
        if self._validator and (action := self._validator.select_validated_action(state)):
            return StateAnswer(action)
        is_valid = stored and stored.action and state.mask[self._action_indices[stored.action]]
        return stored if is_valid else None

    def _load_state(self, values: Mapping[str, Any]) -> int:
        """Load and evaluate `values`; return the termination status of a step that ends there."""
        values = expand_collections(self.plant.metadata, values)
        self._state.set_variables(values, from_instance=True)
        # A missing reading must not default to the instance's value.
        names = (variable.name for variable in self.plant.metadata.variables)
        if missing_names := [name for name in names if name not in values]:
            raise ModelError(f"the state has no value for {format_names(missing_names)}")
        return self._evaluate_termination()

    def _evaluate_termination(self, action: str | None = None) -> int:
        """Apply any `action` without events, and return the termination status."""
        self._state.has_failed = 0
        command = COMMAND_EVALUATE_STEP | (0 if action is None else PHASE_ACTION)
        index = 0 if action is None else self._action_indices[action]
        return call_interpreted(run_command, self._state, command, index)

    def _build_decision(self, answer: StateAnswer, step_count: int = 0) -> Decision:
        """Describe `answer` for the loaded state. `step_count` steps were simulated to find it."""
        state, action, verdict = self._state, answer.action, answer.verdict
        failing, is_proven = state.list_failing_checks(), verdict is not None
        if action is None:
            reason = self._explain_stop(verdict, step_count)
            return Decision(None, "stopped", failing, reason, is_proven)
        if action in self._action_indices and not is_proven:
            index = self._action_indices[action]
            probability = estimate_violation_probability(self.plant, state, index)
            if probability > MAX_VIOLATION_PROBABILITY:
                risk = f"{action} breaks an invariant in {probability:.0%} of its outcomes"
                reason = f"In {format_state(state)}, {risk}, and no other action was found."
                return Decision(None, "stopped", failing, reason, False)
        running_verdict = Verdict.MONITORING if state.is_safe else Verdict.RECONFIGURING
        verdict = verdict or (Verdict.DEGRADED if answer.is_degraded else running_verdict)
        return Decision(action, verdict.status, failing, proven=is_proven)

    def _explain_stop(self, verdict: Verdict | None, step_count: int) -> str:
        """Return the reason for stopping the plant in the loaded state."""
        state = format_state(self._state)
        scope = " within the shield" * (self.plant.shield is not None)
        match verdict:
            case Verdict.FAILED:
                has_actions = self._state.valid_action_count
                return f"{'A @Failure holds' if has_actions else 'No action is valid'} in {state}."
            case Verdict.UNRECOVERABLE:
                return f"No safe configuration can be reached{scope} from {state}."
            case Verdict.RISKS_FAILURE:
                return (
                    f"Every path to a safe configuration{scope} from {state} is worse than "
                    "waiting, because of its risk of failure."
                )
            case Verdict.RISKS_VIOLATION:
                return (
                    f"Every path to a safe configuration{scope} from {state} has an action that "
                    f"breaks an invariant in over {MAX_VIOLATION_PROBABILITY:.0%} of its outcomes."
                )
        return (
            f"No path to a safe configuration was found from {state}. There may be one: "
            f"the states cannot be enumerated, and {step_count:,} simulated steps reached none."
        )

    def _cache_decision(self, key: tuple[Hashable, ...], decision: Decision) -> None:
        if len(self._cached_decisions) * len(key) > MAX_CACHED_VALUES:
            self._cached_decisions.clear()
        self._cached_decisions[key] = decision


def _build_cache_key(state: Mapping[str, Any]) -> tuple[Hashable, ...]:
    """Return a key that distinguishes True from 1. A malformed `state` gets a unique key."""
    try:
        values = [tuple(value) if type(value) is list else value for value in state.values()]
        key = (*state, *values, *map(type, values))
        hash(key)
    except AttributeError, TypeError:
        return (object(),)
    return key
