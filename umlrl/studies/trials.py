"""Run the trials that have no stored result, and store each result."""

import inspect
import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import islice
from os import PathLike
from pathlib import Path
from queue import SimpleQueue
from typing import Any

from umlrl.runtime.agents import Settings
from umlrl.runtime.core.plant import Plant
from umlrl.runtime.storage.cache import compute_digest
from umlrl.runtime.storage.errors import ModelError
from umlrl.runtime.storage.progress import ProgressCallback, ignore_progress
from umlrl.studies.remote import hash_trial_code
from umlrl.studies.results import ResultsDatabase
from umlrl.studies.workers import WorkerPool, open_workers
lazy from umlrl.api import load_plant  # Workers import this module, and need no compiler.

type TrialResult = dict[str, Any]

MAX_TRIALS = 1_000_000
MAX_PENDING_TRIALS = 4096
"""The maximum number of submitted, unfinished trials, which bounds a study's memory."""


@dataclass(frozen=True)
class Trial:
    """One call of `function(plant, **arguments)`, on the plant with `parameters`.

    `function` must be defined at the top level of a module or a script. Its arguments and its
    result must be JSON, and the result must depend on nothing else, since it is stored and reused.
    An argument may also be bytes, of which only a hash is stored.
    """

    function: Callable[..., TrialResult]
    arguments: Mapping[str, Any] = field(default_factory=dict)
    parameters: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Runner:
    """Runs trials in worker processes, and stores their results."""

    results: Path | None = None
    """The database file to resume from and to write to. With None, nothing is stored."""
    jobs: int | None = None
    """The number of local worker processes; by default, one for each core."""
    scheduler: str | None = None
    """The address of a Dask scheduler, to use its workers instead."""
    progress: ProgressCallback[int, int] = ignore_progress
    """Receives the finished and the total trial count: at the start, and after each trial."""
    notify: ProgressCallback[str] = ignore_progress
    """Receives a message if the study is waiting, as when a cluster has no workers."""

    def without_progress(self) -> Runner:
        """Return a copy without the `progress` callback, for trials that only prepare a study."""
        return replace(self, progress=ignore_progress)

    def run(self, plant: Plant, trials: Sequence[Trial]) -> list[TrialResult]:
        """Run `trials` on `plant`, and return their results in the same order.

        Raises:
            ModelError: The error of the first failed trial, after all the others have run; or
                if `plant` has hooks, or the workers or the results file are unusable.
            TypeError: If a trial's function is not defined at the top level of a module.
        """
        results = []
        for outcome in self.run_catching_errors(plant, trials):
            if isinstance(outcome, ModelError):
                raise outcome
            results.append(outcome)
        return results

    def run_catching_errors(
        self, plant: Plant, trials: Sequence[Trial]
    ) -> list[TrialResult | ModelError]:
        """Like `run`, but return a failed trial's error as its result. Errors are not stored."""
        plant.require_no_hooks()
        trials, keys = _compute_trial_keys(plant, trials)
        with closing(ResultsDatabase(self.results)) as database:
            outcomes: dict[str, TrialResult | ModelError] = dict(database.find_results(keys))
            missing = {key: t for key, t in zip(keys, trials, strict=True) if key not in outcomes}
            total = len(outcomes) + len(missing)
            self.progress(len(outcomes), total)
            if missing:
                with open_workers(
                    plant, len(missing), self.jobs, self.scheduler, self.notify
                ) as pool:
                    for key, outcome in _generate_outcomes(pool, missing):
                        if isinstance(outcome, ModelError):
                            outcomes[key] = outcome
                        else:
                            database.add_result(key, _describe_trial(plant, missing[key]), outcome)
                            outcomes[key] = json.loads(outcome)
                        self.progress(len(outcomes), total)
        return [outcomes[key] for key in keys]


def resolve_plant(model: str | PathLike[str] | Plant) -> Plant:
    """Return `model` if it is a plant, and else compile that file."""
    return model if isinstance(model, Plant) else load_plant(model)


def resolve_seeds(seeds: int | Sequence[int], trials_per_seed: int) -> list[int]:
    """List the distinct `seeds`, or `range(seeds)`. Raise ModelError for none or too many."""
    trial_count = trials_per_seed * (seeds if isinstance(seeds, int) else len(seeds))
    if trial_count > MAX_TRIALS:
        raise ModelError(f"The study has {trial_count:,} trials; the limit is {MAX_TRIALS:,}.")
    values = range(seeds) if isinstance(seeds, int) else seeds
    if not len(values):
        raise ModelError("A study needs at least one seed.")
    # A seed that counted twice would make the intervals too narrow.
    return list(dict.fromkeys(Settings(seed=seed).seed for seed in values))


def _generate_outcomes(
    workers: WorkerPool, trials: Mapping[str, Trial]
) -> Iterator[tuple[str, str | ModelError]]:
    """Submit `trials`, and yield each key with its outcome in the order of completion."""
    unsent = iter(trials.items())
    running: dict[Future[str], str] = {}
    finished: SimpleQueue[Future[str]] = SimpleQueue()
    for _ in trials:
        # Submit small batches, so that results are stored before the last trials are submitted.
        while (
            len(running) < MAX_PENDING_TRIALS
            and finished.empty()
            and (batch := list(islice(unsent, 16)))
        ):
            for key, trial in batch:
                future = workers.submit_trial(trial.function, trial.parameters, trial.arguments)
                running[future] = key
                future.add_done_callback(finished.put)
        future = finished.get()
        yield running.pop(future), workers.get_outcome(future)


def _compute_trial_keys(plant: Plant, trials: Sequence[Trial]) -> tuple[list[Trial], list[str]]:
    """Validate the trials' parameters, and hash all that each result depends on."""

    @cache
    def resolve_parameters(parameters: str) -> tuple[dict[str, Any], str]:
        configured = plant.with_shield(False).with_parameters(json.loads(parameters))
        values = configured.create_state().read_values(plant.metadata.parameters)
        inputs = json.dumps([values, plant.shield is not None])
        return configured.parameters, compute_digest(hash_trial_code(), plant.model_hash, inputs)

    @cache
    def hash_function(function: Callable[..., TrialResult]) -> str:
        if not inspect.isfunction(function) or function.__closure__:
            raise TypeError(f"{function!r} must be defined at the top level of a module")
        return compute_digest(function.__qualname__, Path(inspect.getfile(function)).read_bytes())

    validated, keys = [], []
    for trial in trials:
        parameters, model_key = resolve_parameters(json.dumps(dict(trial.parameters)))
        arguments = json.dumps(_hash_bytes_arguments(trial.arguments), sort_keys=True)
        validated.append(Trial(trial.function, trial.arguments, parameters))
        keys.append(compute_digest(model_key, hash_function(trial.function), arguments))
    return validated, keys


def _hash_bytes_arguments(arguments: Mapping[str, Any]) -> dict[str, Any]:
    return {k: compute_digest(v) if isinstance(v, bytes) else v for k, v in arguments.items()}


def _describe_trial(plant: Plant, trial: Trial) -> str:
    return json.dumps(
        {
            "model": plant.metadata.name,
            "function": trial.function.__qualname__,
            "parameters": dict(trial.parameters),
            "arguments": _hash_bytes_arguments(trial.arguments),
        }
    )
