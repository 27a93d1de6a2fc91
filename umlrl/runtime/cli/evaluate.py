"""The `evaluate` command."""

from dataclasses import asdict
from pathlib import Path

import click

from ..storage.text import format_count
from . import options
from .options import POSITIVE_INTEGER, Assignments
from .output import print_json, print_rows, progress_bar
lazy from ..core.plant import Plant
lazy from ..policies.evaluation import Evaluation, evaluate
lazy from ..policies.statistics_tables import build_tables


@click.command()
@options.policy_option("The policy to run.  [default: the one that train wrote]")
@click.option(
    "--episodes",
    type=POSITIVE_INTEGER,
    default=10_000,
    show_default=True,
    help="The number of episodes.",
)
@options.seed_option
@options.shield_option
@options.set_option
@options.json_option
def evaluate_command(
    plant: Plant,
    policy_file: Path | None,
    episodes: int,
    seed: int,
    shield: bool,
    parameters: Assignments,
    as_json: bool,
) -> None:
    """Run a policy for many episodes, and print its returns, violations and recovery times."""

    file = options.require_policy_path(plant, policy_file)
    plant = options.apply_parameters(plant, parameters).with_shield(shield)
    policy = options.load_policy(plant, file)
    with progress_bar(episodes) as show:
        result = evaluate(policy, episodes, seed, lambda count: show(f"{count:,} episodes", count))
    print_json(asdict(result)) if as_json else _print_evaluation(result)


def _print_evaluation(result: Evaluation) -> None:
    click.echo(
        f"Means over {format_count(result.episodes, 'episode')}, with 95% confidence intervals:"
    )
    rows = {
        "return": f"{result.total_reward:.3f}",
        "discounted return": f"{result.discounted_return:.3f}",
        "reward per step": f"{result.reward_per_step:.4f}",
        "success": f"{result.success_rate:.2%}",
        "failure": f"{result.failure_rate:.2%}",
        "steps": f"{result.steps:.2f}",
    }
    if result.objective != "discounted":
        del rows["discounted return"]
    if result.objective != "average":
        del rows["reward per step"]
    if not result.has_success:
        del rows["success"]
    print_rows(rows)
    for table in build_tables(result):
        click.echo(f"\n{table}")
    fallbacks = {
        "reached an unknown state": result.unknown_steps,
        "returned an invalid action": result.invalid_steps,
    }
    for cause, count in fallbacks.items():
        if count:
            steps = format_count(count, "step")
            click.echo(f"In {steps} the policy {cause}: the first valid action was taken.")
