"""Train and score a policy for every combination of settings, parameters and seeds."""

import math
import pickle
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from itertools import product
from os import PathLike
from typing import Any

from umlrl.runtime.agents import Settings, train
from umlrl.runtime.agents.settings import DEEP_AGENTS
from umlrl.runtime.core.plant import Plant
from umlrl.runtime.policies.intervals import IntervalEstimate
from umlrl.runtime.storage.errors import ModelError
from umlrl.runtime.storage.extras import require_extra
from umlrl.runtime.storage.text import format_count
from umlrl.studies.metrics import estimate_bounded_mean, score_with_seed
from umlrl.studies.tables import (
    align_columns,
    format_interval,
    format_option_value,
    format_percentage,
)
from umlrl.studies.trials import Runner, Trial, TrialResult, resolve_plant, resolve_seeds
lazy from umlrl.advice.weights import Advice
lazy from umlrl.ir.diagnostics import Diagnostic

type SweepGrid = Mapping[str, Any]
"""For each name, a list of values or a single value."""

_COUNTS = "steps", "episodes", "successes", "failures", "invalid_steps"
_BOUNDS = {
    "closeness": (0.0, 1.0),
    "value": (-math.inf, math.inf),
    **dict.fromkeys(_COUNTS, (0.0, math.inf)),
    "total_reward": (-math.inf, math.inf),
}


@dataclass(frozen=True)
class SweepCell:
    """One combination of settings and parameters. The field names are JSON keys."""

    settings: dict[str, Any]
    parameters: dict[str, Any]
    trials: list[TrialResult]
    """The result of each seed that finished."""
    errors: dict[int, str]
    """The error message of each seed that failed."""

    @property
    def means(self) -> dict[str, IntervalEstimate]:
        """The mean of each metric that all the trials have, with its 95% confidence interval."""
        columns = {name: [trial[name] for trial in self.trials] for name in _BOUNDS}
        return {
            name: estimate_bounded_mean(column, *_BOUNDS[name])
            for name, column in columns.items()
            if column and None not in column
        }

    @property
    def labels(self) -> dict[str, str]:
        """The formatted value of each parameter and setting."""
        values = self.parameters | self.settings
        return {name: format_option_value(value) for name, value in values.items()}

    def format_row(self) -> dict[str, str]:
        """Return this cell's row of the summary table."""
        row, means = self.labels, self.means
        if self.errors:
            row["failed seeds"] = str(len(self.errors))
        if "closeness" in means:
            row["of optimal"] = format_percentage(means["closeness"])
        if self.trials:
            row["value"] = format_interval(means["value"], ",.3f")
            if self.trials[0]["optimal_value"] is not None:
                row["optimum"] = f"{self.trials[0]['optimal_value']:,.3f}"
            if any(trial["stopped"] != "steps" for trial in self.trials):
                row["steps taken"] = format_interval(means["steps"], ",.0f")
        return row


@dataclass(frozen=True)
class SweepResult:
    """The result of `sweep`. The field names are JSON keys."""

    model: str
    seeds: list[int]
    cells: list[SweepCell]
    warnings: list[str]
    """The warnings about advice that never applies."""

    def to_json(self) -> dict[str, Any]:
        """Return the output of `sweep --json`."""
        cells = [
            vars(cell) | {"means": {name: asdict(mean) for name, mean in cell.means.items()}}
            for cell in self.cells
        ]
        return vars(self) | {"cells": cells}

    def list_rows(self) -> list[dict[str, Any]]:
        """Return a CSV row per trial. Settings have a prefix, since `steps` is a result too."""
        return [
            cell.parameters | {f"set_{key}": value for key, value in cell.settings.items()} | trial
            for cell in self.cells
            for trial in cell.trials
        ]

    def format_summary(self) -> Iterator[str]:
        """Yield the lines that `sweep` prints."""
        heading = f"Means over {len(self.seeds):,} seeds, with 95% confidence intervals:"
        yield heading if len(self.seeds) > 1 else "One seed:"
        yield from align_columns([cell.format_row() for cell in self.cells])
        trials = [trial for cell in self.cells for trial in cell.trials]
        if sampled := max((trial["sampled_episodes"] for trial in trials), default=0):
            yield f"Where a value can't be found exactly, it is the mean of {sampled:,} episodes."
        if causes := [trial["cause"] for trial in trials if trial["stopped"] == "unsettled"]:
            cause = causes[0] or "It reached the step limit: raise it with --steps."
            yield f"{format_count(len(causes), 'trial')} had not converged. The first: {cause}"

    def format_failures(self) -> Iterator[str]:
        """Yield a line for each cell that has failed trials."""
        for cell in self.cells:
            for seed, error in list(cell.errors.items())[:1]:
                labels = [f"{name}={text}" for name, text in cell.labels.items()]
                others = f" (and {len(cell.errors) - 1} more)" * (len(cell.errors) > 1)
                yield f"Failed with {', '.join([*labels, f'seed={seed}'])}{others}: {error}"


def sweep(
    model: str | PathLike[str] | Plant,
    settings: SweepGrid | None = None,
    parameters: SweepGrid | None = None,
    seeds: int | Sequence[int] = 10,
    runner: Runner | None = None,
    advice: Advice | None = None,
) -> SweepResult:
    """Train and score a policy for each combination of settings, parameters and seeds.

    Args:
        model: A plant, or the path of a model.
        settings: For each field of `Settings` to vary, its values. With `advice`, `uncertainty`
            is one more setting.
        parameters: For each of the model's parameters to vary, its values.
        seeds: The number of seeds, or the seeds themselves.
        runner: Where the trials run, and where their results are stored.
        advice: Advice from `umlrl.load_advice`.

    Returns:
        A cell for each combination. A failed trial is listed in its cell's `errors`.

    Raises:
        ModelError: If a name or a value is invalid, or there are too many trials.
    """
    setting_lists, parameter_lists = _normalize_grid(settings), _normalize_grid(parameters)
    runner = runner or Runner()
    if "seed" in setting_lists:
        raise ModelError("The seeds of a sweep are given as `seeds`, and not among its settings.")
    if "uncertainty" in setting_lists and not advice:
        raise ModelError("The setting `uncertainty` requires `advice`.")
    has_deep_agent = any(agent in DEEP_AGENTS for agent in setting_lists.get("agent", ()))
    if has_deep_agent and runner.scheduler is None:
        require_extra("deep", "A deep agent", "torch", "torchrl")
    cell_count = math.prod(map(len, (*setting_lists.values(), *parameter_lists.values())))
    seeds, plant = resolve_seeds(seeds, cell_count), resolve_plant(model)
    unshielded = plant.with_shield(False)  # Each worker computes the shield for its parameters.
    plants = map(unshielded.with_parameters, _list_combinations(parameter_lists))
    parameter_sets = _remove_duplicates(variant.parameters for variant in plants)
    setting_sets = _remove_duplicates(map(_validate_settings, _list_combinations(setting_lists)))
    cells = [SweepCell(s, p, [], {}) for p, s in product(parameter_sets, setting_sets)]
    trials = []
    for cell in cells:
        arguments = _build_arguments(cell.settings, advice)
        trials += [Trial(train_and_score, arguments | {"seed": n}, cell.parameters) for n in seeds]
    outcomes = runner.run_catching_errors(plant, trials)
    warnings: dict[str, None] = {}
    for (cell, seed), outcome in zip(product(cells, seeds), outcomes, strict=True):
        if isinstance(outcome, ModelError):
            cell.errors[seed] = str(outcome)
        else:
            cell.trials.append({"seed": seed} | outcome)
            warnings |= dict.fromkeys(cell.trials[-1].pop("warnings"))
    return SweepResult(plant.metadata.name, seeds, cells, list(warnings))


def train_and_score(plant: Plant, advice: bytes | None = None, **settings: Any) -> TrialResult:
    """Run one trial of a sweep, with the pickled `advice` and the keywords of `train`."""
    warnings: list[Diagnostic] = []
    source = pickle.loads(advice) if advice else None
    if source:
        source.warn = warnings.append
    policy = train(plant, advice=source, use_solver=False, **settings)
    assert policy.training
    result = asdict(score_with_seed(policy, settings["seed"])) | asdict(policy.training)
    del result["seconds"]  # It is the only field that is not reproducible.
    return result | {"warnings": list(map(str, warnings))}


def _normalize_grid(grid: SweepGrid | None) -> dict[str, list[Any]]:
    lists = {}
    for name, values in (grid or {}).items():
        is_list = isinstance(values, Iterable) and not isinstance(values, str)
        lists[name] = list(values) if is_list else [values]
        if not lists[name]:
            raise ModelError(f"`{name}` has no values to try.")
    return lists


def _list_combinations(lists: Mapping[str, list[Any]]) -> Iterable[dict[str, Any]]:
    return (dict(zip(lists, values, strict=True)) for values in product(*lists.values()))


def _create_settings(values: Mapping[str, Any]) -> Settings:
    return Settings.from_keywords(
        **{name: value for name, value in values.items() if name != "uncertainty"}
    )


def _validate_settings(values: Mapping[str, Any]) -> dict[str, Any]:
    settings = _create_settings(values)
    return {name: getattr(settings, name, value) for name, value in values.items()}


def _build_arguments(values: Mapping[str, Any], advice: Advice | None) -> dict[str, Any]:
    """List every setting, so that a default and the same explicit value are one trial."""
    if advice and "uncertainty" in values:
        advice = advice.with_uncertainty(values["uncertainty"])
    return asdict(_create_settings(values)) | ({"advice": pickle.dumps(advice)} if advice else {})


def _remove_duplicates(combinations: Iterable[dict[str, Any]]) -> list[dict[str, Any]]:
    return list({repr(values): values for values in combinations}.values())
