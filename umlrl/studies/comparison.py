"""Compare learning with and without constraints, after Ben Hadj Ali and Ben Ahmed (2024)."""

import json
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from itertools import product
from os import PathLike
from typing import Any

from umlrl.runtime.agents import Settings
from umlrl.runtime.core.plant import Plant
from umlrl.runtime.policies.intervals import IntervalEstimate, estimate_mean
from umlrl.runtime.policies.storage import hash_plant
from umlrl.runtime.storage.cache import compute_digest, load_or_compute
from umlrl.runtime.storage.errors import create_unknown_name_error
from umlrl.runtime.storage.text import format_count
from umlrl.studies.learning_curves import TARGET_CLOSENESS, measure_learning_curve, plan_curves
from umlrl.studies.metrics import MedianEstimate, estimate_bounded_mean, estimate_median
from umlrl.studies.remote import hash_trial_code
from umlrl.studies.tables import align_columns, format_interval, format_percentage
from umlrl.studies.trials import Runner, Trial, TrialResult, resolve_plant, resolve_seeds

_PAPER_SETTINGS = {"alpha": 0.001, "decay": False, "initial": 0.0}
LEARNERS: dict[str, dict[str, Any]] = {
    "umlrl": {},
    "default": _PAPER_SETTINGS | {"gamma": 0.8, "epsilon": 0.05},
    "smart": _PAPER_SETTINGS | {"gamma": 0.9, "epsilon": 1.0},
    "greedy": _PAPER_SETTINGS | {"gamma": 0.01, "epsilon": 0.1},
}
"""umlrl's own defaults, and the paper's three settings."""

LONG_RUN_STEPS = 2_000_000
"""Longer brief curves have fewer seeds: they average over many states, so the seeds agree."""


@dataclass(frozen=True)
class ComparisonArm:
    """One learner, with or without the action mask, and its result for each seed."""

    learner: str
    mask: bool
    trials: list[TrialResult]

    @cached_property
    def curve(self) -> list[IntervalEstimate]:
        """The policy's value at each checkpoint."""
        return list(map(estimate_mean, zip(*self._get_column("values"), strict=True)))

    @property
    def closeness(self) -> IntervalEstimate | None:
        """The final closeness to the optimum, if that is known."""
        column = self._get_column("closeness")
        return None if None in column else estimate_bounded_mean(column, 0.0, 1.0)

    @property
    def invalid_steps(self) -> IntervalEstimate:
        """The number of invalid actions in a whole run."""
        totals = [counts[-1] for counts in self._get_column("invalid_steps")]
        return estimate_bounded_mean(totals, 0.0, math.inf)

    @property
    def steps_to_target(self) -> MedianEstimate:
        """The number of steps until the policy meets TARGET_CLOSENESS."""
        return estimate_median(self._get_column("steps_to_target"))

    @property
    def reached_count(self) -> int:
        """The number of seeds whose policy meets TARGET_CLOSENESS."""
        return sum(steps is not None for steps in self._get_column("steps_to_target"))

    def to_json(self) -> dict[str, Any]:
        """Return this arm's entry in `compare --json`."""
        return {
            "learner": self.learner,
            "mask": self.mask,
            "settings": LEARNERS[self.learner],
            "closeness": self.closeness and asdict(self.closeness),
            "reached": self.reached_count,
            "steps_to_target": asdict(self.steps_to_target),
            "invalid_steps": asdict(self.invalid_steps),
            "curve": list(map(asdict, self.curve)),
            "trials": self.trials,
        }

    def _get_column(self, name: str) -> list[Any]:
        return [trial[name] for trial in self.trials]


@dataclass(frozen=True)
class LearnerComparison:
    """The result of `compare`. The field names are JSON keys."""

    model: str
    seeds: list[int]
    marks: list[int]
    """The checkpoints: the step counts at which each policy was scored."""
    optimal_value: float | None
    arms: list[ComparisonArm]
    is_brief: bool = False
    """Whether the steps to the target are known only to the resolution of the checkpoints."""

    def to_json(self) -> dict[str, Any]:
        """Return the output of `compare --json`."""
        entries = {name: value for name, value in vars(self).items() if name != "is_brief"}
        return entries | {"arms": [arm.to_json() for arm in self.arms]}

    def list_rows(self) -> list[dict[str, Any]]:
        """Return a CSV row for each trial, with its final results."""
        return [
            {"learner": arm.learner, "mask": arm.mask, "seed": trial["seed"]}
            | {name: trial[name] for name in ("steps_to_target", "closeness")}
            | {"value": trial["values"][-1], "invalid_steps": trial["invalid_steps"][-1]}
            for arm in self.arms
            for trial in arm.trials
        ]

    def format_table(self) -> list[dict[str, str]]:
        """Return a row of formatted cells for each arm."""
        return [self._format_row(arm) for arm in self.arms]

    def format_summary(self) -> Iterator[str]:
        """Yield the lines that `compare` prints."""
        seeds, steps = format_count(len(self.seeds), "seed"), format_count(self.marks[-1], "step")
        note = ", with 95% confidence intervals." if len(self.seeds) > 1 else ""
        yield f"{self.model}: {seeds} of {steps} each{note}"
        yield from align_columns(self.format_table())
        if self.optimal_value is None:
            yield "The model can't be solved quickly, so values are sampled, and have no optimum."
        else:
            yield f"The optimal value is {self.optimal_value:,.3f}. Steps are medians."

    def _format_row(self, arm: ComparisonArm) -> dict[str, str]:
        row = {"learner": arm.learner, "constraints": "with" if arm.mask else "without"}
        if arm.closeness is None:
            row["final value"] = format_interval(arm.curve[-1], ",.3f")
        else:
            row["final, of optimal"] = format_percentage(arm.closeness)
            row[f"reach {TARGET_CLOSENESS:.0%}"] = f"{arm.reached_count} of {len(arm.trials)}"
            if not self.is_brief:
                row[f"steps to {TARGET_CLOSENESS:.0%}"] = _format_steps(arm.steps_to_target)
        return row | {"invalid actions": format_interval(arm.invalid_steps, ",.0f")}


def compare(
    model: str | PathLike[str] | Plant,
    seeds: int | Sequence[int] = 30,
    steps: int | None = None,
    learners: Sequence[str] = tuple(LEARNERS),
    parameters: Mapping[str, Any] | None = None,
    runner: Runner | None = None,
) -> LearnerComparison:
    """Train each learner with and without the action mask, and measure its learning curve.

    Args:
        model: A plant, or the path of a model.
        seeds: The number of seeds, or the seeds themselves.
        steps: The length of each run. By default it is derived from a pilot run.
        learners: Keys of LEARNERS.
        parameters: Values for the model's parameters, by name.
        runner: Where the trials run, and where their results are stored.

    Raises:
        ModelError: If an argument is invalid, or a trial fails.
    """
    for name in set(learners) - LEARNERS.keys():
        raise create_unknown_name_error("learner", name, LEARNERS)
    learners, runner = list(dict.fromkeys(learners)), runner or Runner()
    seeds = resolve_seeds(seeds, 2 * len(learners))
    plant = resolve_plant(model).with_parameters(parameters)
    planning = Trial(plan_curves, {"steps": Settings(steps=steps).steps})
    (plan,) = runner.without_progress().run(plant, [planning])
    arms = _run_arms(plant, learners, seeds, runner, checkpoints=plan["marks"])
    return LearnerComparison(plant.metadata.name, seeds, arms=arms, **plan)


def compare_briefly(
    plant: Plant, seed: int, seed_count: int | None, steps: int | None, runner: Runner
) -> LearnerComparison:
    """Return shorter, coarser curves of umlrl's own learner for the report. They are cached."""
    settings = Settings(seed=seed, steps=steps)

    def compute_curves() -> bytes:
        plan = plan_curves(plant, settings.steps, is_brief=True)
        default_count = 2 if plan["marks"][-1] > LONG_RUN_STEPS else 5
        count = default_count if seed_count is None else seed_count
        seeds = resolve_seeds(range(seed, seed + count), 2)
        arms = _run_arms(plant, ["umlrl"], seeds, runner, checkpoints=plan["marks"], is_brief=True)
        return json.dumps(plan | {"seeds": seeds, "arms": list(map(asdict, arms))}).encode()

    options = repr((plant.shield is None, settings, seed_count))
    key = compute_digest(hash_trial_code(), hash_plant(plant), options)
    entries = json.loads(load_or_compute("curves", key, compute_curves))
    arms = [ComparisonArm(**arm) for arm in entries.pop("arms")]
    return LearnerComparison(plant.metadata.name, arms=arms, is_brief=True, **entries)


def _run_arms(
    plant: Plant, learners: Sequence[str], seeds: list[int], runner: Runner, **curve: Any
) -> list[ComparisonArm]:
    variants = list(product(learners, (True, False)))
    trials = [
        Trial(measure_learning_curve, curve | {"mask": mask, "seed": seed} | LEARNERS[name])
        for name, mask in variants
        for seed in seeds
    ]
    results = iter(runner.run(plant, trials))
    return [
        ComparisonArm(name, mask, [{"seed": seed} | next(results) for seed in seeds])
        for name, mask in variants
    ]


def _format_steps(steps: MedianEstimate) -> str:
    if steps.median is None:
        return "-"
    if steps.low is None or steps.low == steps.high:
        return f"{steps.median:,.0f}"
    high = "or more" if steps.high is None else f"to {steps.high:,.0f}"
    return f"{steps.median:,.0f} ({steps.low:,.0f} {high})"
