"""Prints the result of the `train` command."""

import math
from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

from ..storage.text import format_count
from .output import print_json, progress_bar
lazy from ..agents import Settings
lazy from ..agents.multi_seed import MultiSeedResult
lazy from ..policies.intervals import estimate_mean
lazy from ..solver.scoring import score_policy

_STOP_MESSAGES = {
    "settled": "The policy converged after {}.",
    "plateau": "The policy stopped improving after {}.",
    "solved": "Q-learning had not converged after {}, so the solver's policy replaces it.",
    "steps": "Trained for {}.",
    "episodes": "Trained for {}.",
    "unsettled": "The policy had not converged after {}.",
    "interrupted": "Interrupted after {}.",
}

_VALUE_NAMES = {
    "discounted": "discounted return",
    "average": "reward per step",
    "horizon": "return",
}

_PLATEAU_LIMITS = (
    "\nA better policy may exist: a plateau shows neither outcomes that are too rare to be "
    "sampled, nor what bins or a network cannot tell apart."
)


def print_training_result(
    runs: MultiSeedResult, settings: Settings, output: Path, as_json: bool
) -> None:
    """Print the statistics and the score of `runs.best_policy`, which is saved as `output`."""

    assert runs.best_policy.training
    result = asdict(runs.best_policy.training) | {
        "seed": settings.seed + runs.total_rewards.index(max(runs.total_rewards)),
        "total_rewards": runs.total_rewards,
        "policy": str(output),
        "objective": runs.best_policy.plant.metadata.task.objective,
    }
    if not as_json:
        _print_training(result, len(runs.total_rewards) > 1, settings.mask)
    with progress_bar() as show:
        result |= asdict(score_policy(runs.best_policy, progress=show))
    print_json(result) if as_json else click.echo(_format_score(result))


def _print_training(result: dict[str, Any], has_runs: bool, has_mask: bool) -> None:

    if has_runs:
        totals = result["total_rewards"]
        click.echo(
            f"Total reward over {format_count(len(totals), 'run')}: {estimate_mean(totals):,.1f}."
        )
        click.echo(f"The best run, with seed {result['seed']}, earned {max(totals):,.1f}.")
    duration = (
        f"{format_count(result['steps'], 'step')} in {format_count(result['episodes'], 'episode')}"
    )
    click.echo(_STOP_MESSAGES[result["stopped"]].format(f"{duration} ({result['seconds']:.1f} s)"))
    if result["cause"]:
        click.echo(result["cause"])
    elif result["stopped"] == "unsettled":
        click.echo("That is the default limit. Give --steps to train for longer.")
    if not has_mask:
        click.echo(f"It took {format_count(result['invalid_steps'], 'invalid action')}.")
    coverage = f" knows {format_count(result['states'], 'state')}, and" if result["states"] else ""
    click.echo(f"It{coverage} is saved as {result['policy']}.")


def _format_score(result: dict[str, Any]) -> str:
    if result["closeness"] is None:
        limits = _PLATEAU_LIMITS if result["stopped"] == "plateau" else ""
        episodes = format_count(result["sampled_episodes"], "episode")
        return (
            f"Its mean {_VALUE_NAMES[result['objective']]} over {episodes} is "
            f"{result['value']:.4g}. The optimum is unknown, as the model can't be solved quickly."
            f"{limits}"
        )
    # Rounded down, so that only an optimal policy shows 100%.
    percent = math.floor(result["closeness"] * 10_000) / 100
    text = (
        f"It reaches {percent:.2f}% of the optimal mean value: "
        f"{result['value']:.6f} of {result['optimal_value']:.6f}."
    )
    if result["stopped"] == "unsettled":
        text += f"\n`solve -o {result['policy']}` saves an optimal policy in its place."
    return text
