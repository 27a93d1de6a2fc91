"""The `train` command."""

import traceback
from dataclasses import Field, fields
from pathlib import Path
from typing import Any

import click

from ..agents import Settings
from . import options
from .options import FILE, POSITIVE_INTEGER, Assignments, Decorator, advanced_option
from .output import EXIT_INTERRUPTED, progress_bar, record_staleness
from .training_result import print_training_result
lazy from ..agents.multi_seed import MultiSeedResult, train_best_of
lazy from ..agents.out_of_memory import TrainingMemoryError
lazy from ..agents.transition_batches import AdviceSource
lazy from ..core.plant import Plant
lazy from ..deployment.saving import rescue_policy, validate_policy_output
lazy from ..policies.storage import read_provenance


def _make_setting_option(setting: Field[Any]) -> Decorator:
    name, default = setting.name, setting.default
    if common := {"seed": options.seed_option, "shield": options.shield_option}.get(name):
        return common
    names = f"--{name}" + f"/--no-{name}" * isinstance(default, bool)
    return options.setting_option(setting, names, default=default, show_default=True)


@click.command()
@options.combine_options(*map(_make_setting_option, fields(Settings)))
@options.output_option("Where to save the policy.  [default: <model>.policy]")
@click.option("--warm", type=FILE, help="Start from this policy, even one of an older model.")
@advanced_option(
    "--runs",
    type=POSITIVE_INTEGER,
    default=1,
    help="Train this many seeds; save the one with the most reward.",
)
@options.set_option
@options.json_option
def train_command(
    plant: Plant,
    output: Path | None,
    warm: Path | None,
    runs: int,
    parameters: Assignments,
    as_json: bool,
    advice: AdviceSource | None = None,
    **setting_values: Any,
) -> None:
    """Train a policy, save it, and print how close to optimal it is.

    By default it runs Q-learning until the policy stops improving. If that policy is short of a
    known optimum, the solver's policy replaces it. Ctrl-C or SIGTERM stops training early and saves
    the policy. A better policy in the output file is kept.
    """

    plant, settings = options.apply_parameters(plant, parameters), Settings(**setting_values)
    if warm:
        provenance, requested_plant = read_provenance(warm), plant.with_shield(settings.shield)
        plant = provenance.configure_plant(requested_plant)
        options.report_restored_options(warm, requested_plant, plant)
        record_staleness(not provenance.matches_plant(plant))
    validate_policy_output(output := output or options.get_default_path(plant), plant)
    try:
        result = _train_with_progress(plant, settings, runs, warm, advice)
    except TrainingMemoryError as error:
        traceback.clear_frames(error.__traceback__)  # Frees the trainer's tables.
        error.add_note(f"What was learned is saved as {rescue_policy(error.policy, output)}.")
        raise
    print_training_result(
        result, settings, options.save_policy(result.best_policy, output), as_json
    )
    if result.is_interrupted:
        raise click.exceptions.Exit(EXIT_INTERRUPTED)


def _train_with_progress(
    plant: Plant, settings: Settings, runs: int, warm: Path | None, advice: AdviceSource | None
) -> MultiSeedResult:

    def report_progress(run: int, steps: int, episodes: int) -> None:
        text = f"run {run + 1:,}: " * (runs > 1) + f"{steps:,} steps, {episodes:,} episodes"
        show(text, run if runs > 1 else steps if settings.steps else episodes)

    with progress_bar(runs if runs > 1 else settings.steps or settings.episodes) as show:
        return train_best_of(plant, settings, runs, warm, advice, report_progress)
