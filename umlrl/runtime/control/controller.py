"""The reconfiguration agent of Ben Hadj Ali and Ben Ahmed (2024).

It monitors a plant and leads it back to a safe configuration. `Controller.decide` runs the agent's
three roles in turn: it monitors the state, learns an answer if it has none, and executes it.
"""

from collections.abc import Callable, Mapping
from dataclasses import replace
from os import PathLike
from pathlib import Path
from statistics import fmean
from typing import Any, Self

import simpy

from ..agents import Settings
from ..core.plant import Plant
from ..decisions.table import require_stationary_objective
from ..deep.policy import DeepPolicy, read_deep_policy
from ..deployment.validation import require_deployable_model, validate_deployable
from ..envs.clock import advance_clock
from ..healing import Watch
from ..healing.detection import DriftAlarm
from ..healing.healer import heal
from ..policies.matching import StoredTable, describe_incompatibility
from ..policies.policy import Policy, PolicySource
from ..policies.storage import hash_plant
from ..policies.table import TablePolicy, get_stored_table
from ..storage.errors import ModelError, warn_user
from .decider import ControllerStatus, Decider, Decision
from .knowledge import KnowledgeBase, KnowledgeVersion


class NoSafeConfiguration(ModelError):
    """The plant must be stopped. `proven` is false if a safe configuration may still exist."""

    def __init__(self, message: str, proven: bool = True) -> None:
        super().__init__(message)
        self.proven = proven


class Controller:
    """Select the actions that lead a plant back to a safe configuration.

    Args:
        plant: The model of the plant.
        knowledge: The SQLite file of the knowledge base, which is created if it is missing. By
            default the knowledge base is in memory.
        policy: A trained policy to follow, or its file.
        shield: Whether to exclude the actions that risk an avoidable failure.
        seed: The seed of the controller's simulations.
        clock: A SimPy environment to share with other processes, which then call `sample` instead
            of `step`.
        watch: The drift test for the returns that are passed to `report`.
        is_simulated: Whether the plant is only simulated, so that it need not be deployable.

    Raises:
        ModelError: The plant is real, and its model has unconfirmed assumptions or `policy` is
            stale and performs poorly; `knowledge` or `policy` cannot be read; or the objective is
            "horizon".
    """

    def __init__(
        self,
        plant: Plant,
        knowledge: str | PathLike[str] | None = None,
        *,
        policy: PolicySource | None = None,
        shield: bool = False,
        seed: int = 0,
        clock: simpy.Environment | None = None,
        watch: Watch | None = None,
        is_simulated: bool = False,
    ) -> None:
        self.clock = clock or simpy.Environment()
        self.status: ControllerStatus = "monitoring"
        self.on_healed: Callable[[Policy], object] = lambda _: None
        """Receives each improved policy that healing finds."""
        self._has_stepped, self._is_simulated = False, is_simulated
        plant.require_no_hooks()
        require_stationary_objective(plant.metadata)
        if not is_simulated:
            require_deployable_model(plant, "control a real plant")
        plant = plant.with_shield() if shield else plant
        self._seed = Settings(seed=seed).seed
        self.watch = watch or Watch(seed=seed)
        loaded_policy = self._load_policy(policy, plant)
        self._knowledge_base = KnowledgeBase(None if knowledge is None else Path(knowledge))
        self._set_policy(plant, loaded_policy)

    @property
    def plant(self) -> Plant:
        """The controlled plant, with the shield and the parameters of the policy."""
        return self._decider.plant

    @property
    def knowledge(self) -> KnowledgeVersion:
        """The part of the knowledge base that belongs to the current plant and policy."""
        return self._decider.knowledge

    @property
    def network(self) -> DeepPolicy | None:
        """The deep policy that the controller follows, if it has one."""
        return self._decider.source if isinstance(self._decider.source, DeepPolicy) else None

    def step(self, state: Mapping[str, Any]) -> str:
        """Return the name of the action for this tick.

        In a safe state it is `noAction`, unless the model's task runs until a horizon.

        Args:
            state: The value of every variable of the plant, by name.

        Raises:
            NoSafeConfiguration: The plant must be stopped.
            ModelError: A value is missing from `state`, or is outside its variable's range.
        """
        decision = self.decide(state)
        if decision.action is None:
            raise NoSafeConfiguration(decision.reason, decision.proven)
        return decision.action

    def decide(self, state: Mapping[str, Any]) -> Decision:
        """Act as `step` does, but return the whole decision, including a decision to stop."""
        if self.clock.active_process:
            raise ModelError("`step` runs the clock, so a SimPy process must yield `sample(state)`")
        # The tick passes before the next state, so that a real-time clock never delays an action.
        if self._has_stepped:
            advance_clock(self.clock, self.plant.metadata.task.tick)
        self._has_stepped = True
        return self._make_decision(state)

    def sample(self, state: Mapping[str, Any]) -> simpy.Event:
        """Return a SimPy event that yields the decision for `state`, with no simulated delay.

        The decision is computed during this call. A `ModelError` fails the event instead of
        being raised here.
        """
        event = self.clock.event()
        try:
            return event.succeed(self._make_decision(state))
        except ModelError as error:
            return event.fail(error)

    def plan(self, state: Mapping[str, Any]) -> list[str]:
        """Return the known actions from `state` on, as they would be taken if no event fired."""
        return self._decider.plan_actions(state)

    def adapt(
        self, parameters: Mapping[str, Any] | None = None, policy: PolicySource | None = None
    ) -> None:
        """Continue with other `parameters` or another `policy`, starting from current knowledge."""
        plant = self.plant.with_parameters(parameters)
        if policy is None:
            self._change_plant(plant, self._decider.source)
        else:
            self._set_policy(plant, self._load_policy(policy, plant))
        self.watch.reset_reference()

    def report(
        self, total_reward: float, parameters: Mapping[str, Any] | None = None
    ) -> DriftAlarm | None:
        """Record an episode's return, and heal the policy if the returns have dropped.

        Learning is done in simulation, so a drift can be healed only once it has been measured.

        Args:
            total_reward: The undiscounted return of the episode.
            parameters: The measured values of the model's parameters, by name.

        Returns:
            An alarm if the returns have dropped, and otherwise None.
        """
        # This validates `parameters` at every call, and not only at an alarm.
        self.plant.create_state().write_values(self.plant.metadata.parameters, parameters or {})
        if not self.watch.record_return(total_reward):
            return None
        plant = self.plant.with_parameters(parameters)
        means = fmean(self.watch.reference), fmean(self.watch.latest)
        if hash_plant(plant) == hash_plant(self.plant):
            return DriftAlarm(*means, "unexplained")
        if self.network is None:
            self.adapt(parameters)
            return DriftAlarm(*means, "relearning")
        previous_status, self.status = self.status, "learning"
        try:
            healing = heal(self.network, plant, force=True, seed=self._seed)
        finally:
            self.status = previous_status
        self._change_plant(plant, healing.policy)
        self.watch.reset_reference()
        if healing.is_replaced:
            self.on_healed(healing.policy)
        return DriftAlarm(*means, healing.outcome)

    def close(self) -> None:
        """Close the knowledge base. Every answer is already committed."""
        self._knowledge_base.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _make_decision(self, state: Mapping[str, Any]) -> Decision:
        """Look up or learn the decision for `state`. Learning takes no simulated time."""
        decision = self._decider.find_decision(state)
        if decision is None:
            previous_status, self.status = self.status, "learning"
            try:
                decision = self._decider.learn_decision(state)
            finally:
                self.status = previous_status
        self.status = decision.status
        return decision

    def _load_policy(
        self, policy: PolicySource | None, plant: Plant
    ) -> Policy | StoredTable | None:
        """Read `policy`, and reject a stale one that is not fit to control a real plant."""
        loaded_policy = None if policy is None else _read_policy(policy, plant)
        if isinstance(loaded_policy, Policy):
            if not self._is_simulated:
                validate_deployable(loaded_policy)
            loaded_policy.warn_if_stale()
        return loaded_policy

    def _set_policy(self, plant: Plant, policy: Policy | StoredTable | None) -> None:
        """Follow a `Policy` on its own plant, or use a `StoredTable` as a warm start on `plant`."""
        if isinstance(policy, Policy):
            self._decider = Decider(policy.plant, self._knowledge_base, policy, None, self._seed)
        else:
            plant = plant.with_shield() if policy and policy.provenance.shield else plant
            self._decider = Decider(plant, self._knowledge_base, None, policy, self._seed)

    def _change_plant(self, plant: Plant, policy: Policy | StoredTable | None) -> None:
        """Continue on `plant`. If that makes `policy` stale, it becomes only a fallback."""
        policy = policy.with_plant(plant) if isinstance(policy, Policy) else policy
        if isinstance(policy, TablePolicy) and policy.is_stale:
            self._set_policy(plant, policy.to_stored())
        elif isinstance(policy, DeepPolicy) and policy.is_stale:
            self._decider = Decider(policy.plant, self._knowledge_base, None, policy, self._seed)
        else:
            self._set_policy(plant, policy)


def _read_policy(policy: PolicySource, plant: Plant) -> Policy | StoredTable:
    """Return a policy to follow or, if its table has other variables, a table to start from."""
    if isinstance(policy, DeepPolicy):
        return policy.with_plant(plant)
    if not isinstance(policy, Policy) and (deep_policy := read_deep_policy(Path(policy), plant)):
        return deep_policy
    table = get_stored_table(policy)
    name = "The policy" if isinstance(policy, Policy) else Path(policy)
    if not (incompatibility := describe_incompatibility(table, plant.metadata)):
        restored = TablePolicy.from_stored(table, plant, name)
        if restored.is_stale and isinstance(policy, Policy):
            # A policy that was never saved has not been measured yet.
            performance = policy.get_recorded_performance()
            restored.provenance = replace(restored.provenance, performance=performance)
        return restored
    if not any(variable.name in table.variables for variable in plant.metadata.variables):
        raise ModelError(
            f"{name} was made for a model {table.provenance.model}, "
            f"which has no variable in common with {plant.metadata.name}."
        )
    warn_user(
        f"{name} is not followed, since its model differs: {incompatibility}. "
        "The controller learns its own actions, starting from the values that still fit."
    )
    return table
