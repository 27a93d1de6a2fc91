"""The `simulate` command."""

from dataclasses import asdict
from pathlib import Path

import click

from . import options
from .options import NON_NEGATIVE_INTEGER, Assignments
from .output import print_json
lazy from ..core.plant import Plant
lazy from ..envs.trace import Trace, simulate_episode


@click.command()
@options.policy_option("The policy to follow.  [default: the one that train wrote]")
@click.option("--random", is_flag=True, help="Take valid actions at random, with no policy.")
@options.state_option("Start from this state.")
@click.option(
    "--steps",
    type=NON_NEGATIVE_INTEGER,
    help="The maximum number of steps.  [default: the horizon]",
)
@options.seed_option
@options.shield_option
@options.set_option
@options.json_option
def simulate_command(
    plant: Plant,
    policy_file: Path | None,
    random: bool,
    state: Assignments,
    steps: int | None,
    seed: int,
    shield: bool,
    parameters: Assignments,
    as_json: bool,
) -> tuple[Trace, Plant]:
    """Show one episode step by step.

    The episode follows the trained policy, or takes random valid actions if there is none.
    """

    if random and policy_file:
        raise click.UsageError("Give --random or --policy, not both.")
    plant = options.apply_parameters(plant, parameters)
    start = options.parse_state(plant, state)
    plant = plant.with_shield(shield)
    file = None if random else policy_file or options.find_trained_policy(plant)
    plant, policy = options.apply_policy(plant, file)
    trace = simulate_episode(plant, policy, seed, steps, start)
    if as_json:
        print_json(asdict(trace))
    else:
        click.echo(f"Valid actions are taken {f'from {file}' if file else 'at random'}.\n{trace}")
    return trace, plant
