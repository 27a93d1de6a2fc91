"""The `verify` command."""

from dataclasses import asdict
from pathlib import Path

import click

from . import options
from .options import Assignments
from .output import print_json, progress_bar
lazy from ..core.plant import Plant
lazy from ..deployment.validation import require_deployable_model, validate_deployable
lazy from ..verification.verifier import verify


@click.command()
@options.policy_option("The policy that the controller follows.  [default: optimal actions]")
@click.option("--strict", is_flag=True, help="Exit with 1 on a problem or an assumption.")
@options.shield_option
@options.set_option
@options.json_option
def verify_command(
    plant: Plant,
    policy_file: Path | None,
    strict: bool,
    shield: bool,
    parameters: Assignments,
    as_json: bool,
) -> None:
    """Find hazards and unused parts of the model, and the controller's exact probabilities."""

    if strict:
        require_deployable_model(plant, "verify with --strict")
    plant = options.apply_parameters(plant, parameters)
    with progress_bar() as show:
        plant = plant.with_shield(shield)
        policy = options.load_policy(plant, policy_file) if policy_file else None
        if strict and policy:
            validate_deployable(policy)
        result = verify(plant, policy, progress=show)
    print_json(asdict(result)) if as_json else click.echo(result)
    if result.policy and not policy_file:
        options.report_unused_policy(plant)
    if strict and result.problems:
        raise click.exceptions.Exit(1)
