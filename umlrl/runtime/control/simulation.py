"""Run a controller in closed loop with the simulated plant, on the controller's clock."""

from collections.abc import Callable, Generator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import simpy

from ..core.start_distribution import StartDistribution
from ..core.state import draw_rng_state
from ..core.variables import Value
from ..decisions.verdicts import NO_ACTION
from ..envs.clock import TickEvent
from ..envs.driver import (
    REQUEST_BEGIN_STEP,
    REQUEST_FINISH_STEP,
    REQUEST_RESET,
    REQUEST_RESET_IN_PLACE,
    RESULT_REWARD,
    StepDriver,
)
from ..healing.detection import DriftAlarm
from .controller import Controller
from .decider import Decision
from .results import OnlineLearningStatistics

type LogCallback = Callable[[float, str, str], None]
"""Receives the simulated time, the kind of a log entry, and its text."""


@dataclass
class Reconfiguration:
    """The interval from a trigger to the next safe state."""

    time: float
    trigger: tuple[str, ...]
    """The invariants that failed."""
    state: dict[str, Value]
    plan: list[str]
    actions: list[str] = field(default_factory=list)
    duration: float | None = None
    """In simulated seconds; None if the run ended first."""


@dataclass
class RunSummary:
    """The record of one run. `dataclasses.asdict` converts it for JSON."""

    ticks: int = 0
    time: float = 0.0
    status: str = "monitoring"
    reason: str = ""
    """Why the plant was stopped."""
    proven: bool = True
    reconfigurations: list[Reconfiguration] = field(default_factory=list)
    learnings: list[OnlineLearningStatistics] = field(default_factory=list)
    alarms: list[DriftAlarm] = field(default_factory=list)


@dataclass(frozen=True)
class ParameterDrift:
    """From `tick` on, the simulated plant has other `parameters` than the controller's model."""

    tick: int
    parameters: Mapping[str, Any]


def run_closed_loop(
    controller: Controller,
    ticks: int | None = None,
    seed: int = 0,
    state: Mapping[str, Any] | None = None,
    log: LogCallback = lambda *_: None,
    drift: ParameterDrift | None = None,
) -> RunSummary:
    """Simulate the plant under `controller`, until the time is up or the plant is stopped.

    Args:
        controller: The controller, whose model is also the simulated plant.
        ticks: The length of the run. By default it is the model's horizon.
        seed: The seed of the plant's events and draws.
        state: The values that differ from the instance at the start. By default a start is drawn.
        log: Receives each trigger, action, event and alarm.
        drift: A change of parameters. With one, the controller is also sent each episode's return
            and the plant's parameters.
    """
    simulation = _SimulatedPlant(controller, seed, state, log, drift)
    ticks = controller.plant.metadata.task.horizon if ticks is None else ticks
    controller.clock.run(controller.clock.process(simulation.run_ticks(ticks)))
    return simulation.summary


class _SimulatedPlant:
    """Unlike an episode, it continues past a safe state, and it can wait without `noAction`."""

    def __init__(
        self,
        controller: Controller,
        seed: int,
        state: Mapping[str, Any] | None,
        log: LogCallback,
        drift: ParameterDrift | None,
    ) -> None:
        self._controller, self._log_callback, self._drift = controller, log, drift
        self.summary = RunSummary()
        self._reconfiguration: Reconfiguration | None = None
        self._episode_rewards: list[float] = []
        plant = controller.plant
        self._driver = driver = StepDriver(plant)
        driver.set_fields(rng_state=int(draw_rng_state(np.random.default_rng(seed))))
        if state is not None:
            driver.state.set_variables(state, from_instance=True)
        elif plant.metadata.task.start == "triggered":
            # The events of the run cause those triggers, so it starts from the instance.
            driver.set_fields(**StartDistribution.from_instance(plant.metadata).state_fields)
        else:
            driver.set_fields(**plant.start_distribution.state_fields)
        driver.run_request(REQUEST_RESET if state is None else REQUEST_RESET_IN_PLACE)
        if drift:
            plant.with_parameters(drift.parameters)  # This validates them before the run.

    def run_ticks(self, tick_count: int) -> Generator[simpy.Event, Any]:
        """Run the plant as a SimPy process for at most `tick_count` ticks."""
        driver, summary, metadata = self._driver, self.summary, self._driver.plant.metadata
        action_indices = {name: index for index, name in enumerate(metadata.actions)}
        ends_when_safe = metadata.task.until == "safe" and not metadata.stage_count
        while True:
            values = driver.state.read_values(metadata.variables)
            decision = yield self._controller.sample(values)
            self._record_decision(decision, values)
            if decision.action is None or summary.ticks == tick_count:
                return
            if ends_when_safe and decision.status == "monitoring":
                return
            if self._reconfiguration:
                self._reconfiguration.actions.append(decision.action)
            if self._reconfiguration or decision.action != NO_ACTION:
                self._log_entry("action", decision.action)
            if self._drift and summary.ticks == self._drift.tick:
                self._apply_drift(self._drift.parameters)
            if decision.action in action_indices:
                driver.run_request(REQUEST_BEGIN_STEP, action_indices[decision.action])
            yield TickEvent(self._controller.clock, metadata.task.tick)
            driver.run_request(REQUEST_FINISH_STEP)
            summary.ticks += 1
            summary.time = float(f"{summary.ticks * metadata.task.tick:.15g}")
            for event in driver.build_info(driver.buffer.words.tobytes())[1]["events"]:
                self._log_entry("event", event)
            if self._drift and (self._reconfiguration or metadata.task.until == "horizon"):
                self._add_reward(driver.buffer.real_words[RESULT_REWARD])
            if driver.state.has_failed:
                summary.status = "stopped"
                summary.reason = 'A variable has left its range, which has edge="fail".'
                self._log_entry("stopped", summary.reason)
                return

    def _log_entry(self, kind: str, text: str) -> None:
        self._log_callback(self.summary.time, kind, text)

    def _apply_drift(self, parameters: Mapping[str, Any]) -> None:
        state = self._driver.state
        state.write_values(state.metadata.parameters, parameters)
        self._driver.run_request(REQUEST_RESET_IN_PLACE)
        changes = (f"{name} = {value}" for name, value in parameters.items())
        self._log_entry("drift", ", ".join(changes))

    def _add_reward(self, reward: float) -> None:
        """Add `reward` to the episode, which is one reconfiguration or lasts for the horizon."""
        state, task = self._driver.state, self._driver.plant.metadata.task
        self._episode_rewards.append(reward)
        if len(self._episode_rewards) == task.horizon or (task.until == "safe" and state.is_safe):
            total_reward, self._episode_rewards = sum(self._episode_rewards), []
            parameters = state.read_values(state.metadata.parameters)
            if alarm := self._controller.report(total_reward, parameters):
                self.summary.alarms.append(alarm)
                self._log_entry("alarm", str(alarm))

    def _record_decision(self, decision: Decision, values: dict[str, Value]) -> None:
        summary, time = self.summary, self.summary.time
        summary.status = decision.status
        is_trigger = decision.failing and not self._reconfiguration
        if is_trigger:
            self._log_entry("trigger", ", ".join(decision.failing))
        if decision.learning:
            summary.learnings.append(decision.learning)
            self._log_entry("learned", str(decision.learning))
        if is_trigger:
            plan = self._controller.plan(values)
            self._reconfiguration = Reconfiguration(time, decision.failing, values, plan)
            summary.reconfigurations.append(self._reconfiguration)
            if plan:
                self._log_entry("plan", ", ".join(plan))
        if decision.action is None:
            summary.reason, summary.proven = decision.reason, decision.proven
            self._log_entry("stopped", decision.reason)
        elif self._reconfiguration and not decision.failing:
            self._reconfiguration.duration = float(f"{time - self._reconfiguration.time:.12g}")
            self._log_entry("safe", f"after {self._reconfiguration.duration:g} s")
            self._reconfiguration = None
