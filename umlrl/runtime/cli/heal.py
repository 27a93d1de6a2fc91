"""The `heal` command."""

from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import click

from ..storage.files import validate_output_path
from ..storage.text import format_count
from . import options
from .options import (
    FRACTION,
    POSITIVE_INTEGER,
    Assignments,
    AssignmentType,
    NumberType,
    advanced_option,
)
from .output import print_diagnostic, print_json, print_rows, progress_bar, record_staleness
lazy from ..core.plant import Plant
lazy from ..deployment.loading import read_policy
lazy from ..deployment.saving import rescue_policy, validate_policy_output
lazy from ..healing.healer import Healing, RetrainingConfig, heal
lazy from ..policies.policy import Policy

_RETRAINING_OPTIONS = ("method", "forget_rate", "scale_rate", "replay", "steps")
_OUTCOME_MESSAGES = {
    "no drift": "{file} is left as it is. Pass --force to retrain it anyway.",
    "tolerated": "The policy still meets the goal, so {file} is left as it is.",
    "kept": "The new policy is not clearly better, so {file} is left as it is.",
    "improved": "The new policy is better{shortfall}, and is saved as {output}.",
    "healed": "The policy is healed, and is saved as {output}.",
}


@click.command()
@click.option(
    "--set",
    "parameters",
    type=AssignmentType(),
    multiple=True,
    help="The current value of a @Parameter.",
)
@options.policy_option("The policy to heal.  [default: the one that train wrote]")
@options.output_option("Where to save a better policy.  [default: over the old one]")
@click.option("--force", is_flag=True, help="Retrain even if returns have not fallen.")
@advanced_option(
    "--goal",
    type=NumberType(float),
    help="The mean return that counts as healed.  [default: 95% of the loss recovered]",
)
@advanced_option(
    "--steps",
    type=POSITIVE_INTEGER,
    help="The maximum number of steps of each attempt.  [default: at a plateau]",
)
@advanced_option(
    "--episodes",
    type=POSITIVE_INTEGER,
    default=1000,
    show_default=True,
    help="The number of episodes in each evaluation.",
)
@advanced_option(
    "--false-alarms",
    type=NumberType(float, 1e-4, 0.5),
    default=0.01,
    show_default=True,
    help="The false-alarm rate of the tests for drift and for improvement.",
)
@advanced_option(
    "--method",
    type=click.Choice(["fine-tuning", "forgetting"]),
    help="The retraining method of a deep policy.  [default: fine-tuning]",
)
@advanced_option(
    "--forget-rate", type=FRACTION, help="The fraction of neurons to reset.  [default: 0.1]"
)
@advanced_option(
    "--scale-rate", type=FRACTION, help="The scale of their new weights.  [default: 1e-4]"
)
@advanced_option(
    "--replay/--no-replay",
    default=None,
    help="Whether DQN and SAC keep their replay buffer.  [default: replay]",
)
@options.shield_option
@options.seed_option
@options.json_option
def heal_command(
    plant: Plant,
    policy_file: Path | None,
    parameters: Assignments,
    output: Path | None,
    shield: bool,
    as_json: bool,
    **settings: Any,
) -> None:
    """Test whether changed parameters degrade a policy, and retrain it if they do."""

    retraining = {name: settings.pop(name) for name in _RETRAINING_OPTIONS}
    retraining = {name: value for name, value in retraining.items() if value is not None}
    has_rates = retraining.keys() & {"forget_rate", "scale_rate"}
    if has_rates and retraining.setdefault("method", "forgetting") != "forgetting":
        raise click.UsageError("--forget-rate and --scale-rate are for forgetting.")
    file = options.require_policy_path(plant, policy_file)
    plant = options.apply_parameters(plant, parameters)
    if output:
        validate_policy_output(output, plant)
    validate_output_path(destination := output or file)
    policy = read_policy(file, plant := plant.with_shield(shield))
    options.report_restored_options(file, plant, policy.plant)
    record_staleness(policy.is_stale)

    def save_unverified(candidate: Policy) -> None:
        print_diagnostic(
            "note",
            f"What was learned is saved, unverified, as {rescue_policy(candidate, destination)}.",
        )

    with progress_bar() as show:
        settings |= {"progress": show, "on_abort": save_unverified}
        healing = heal(policy, policy.plant, RetrainingConfig(**retraining), **settings)
    if healing.is_replaced:
        is_in_place = destination.resolve() == file.resolve()
        destination = options.save_policy(healing.policy, destination, is_verified=is_in_place)
    if as_json:
        saved = str(destination) if healing.is_replaced else None
        print_json(asdict(replace(healing, policy=saved)))  # type: ignore[arg-type]
    else:
        _print_healing(healing, file, destination)


def _print_healing(healing: Healing, file: Path, output: Path) -> None:
    for name, (old, new) in healing.changes.items():
        click.echo(f"{name} has gone from {old} to {new}.")
    if not healing.changes:
        click.echo("The parameters are those that the policy was made for. Change them with --set.")
    else:
        finding = "have fallen: that is a drift" if healing.is_drift else "have not clearly fallen"
        click.echo(f"Returns {finding} (false-alarm rate {healing.false_alarms * 100:g}%).")
    for attempt in healing.attempts:
        method = attempt.method + f" {attempt.forget_rate:.0%}" * bool(attempt.forget_rate)
        duration = (
            f"{format_count(attempt.steps, 'step')} in {format_count(attempt.episodes, 'episode')}"
        )
        click.echo(
            f"{method.capitalize()} reached {attempt.total_reward:.3f} after {duration} "
            f"({attempt.seconds:.1f} s)."
        )
    click.echo("Mean returns, with 95% confidence intervals:")
    rows = {
        "before the change": healing.before,
        "after the change": healing.drifted if healing.changes else None,
        "goal": healing.goal,
        "new policy": healing.after,
    }
    print_rows({name: f"{value:.3f}" for name, value in rows.items() if value is not None})
    shortfall = ", though short of the goal" * (healing.goal is not None)
    click.echo(
        _OUTCOME_MESSAGES[healing.outcome].format(file=file, output=output, shortfall=shortfall)
    )
