"""The `estimate` command."""

import pkgutil
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

from ..estimates import DEFAULT_EPISODE_COUNT, DEFAULT_ROUND_COUNT
from ..storage.errors import ModelError
from ..storage.text import format_count
from . import options
from .options import POSITIVE_INTEGER, Assignments, advanced_option
from .output import print_json, progress_bar
lazy from ..core.estimates import Estimates, EstimateTree, validate_estimates_path
lazy from ..core.plant import Plant
lazy from ..estimates.trainer import EstimateTrainer


@click.command()
@click.option(
    "--episodes",
    type=POSITIVE_INTEGER,
    default=DEFAULT_EPISODE_COUNT,
    show_default=True,
    help="The number of episodes to simulate in each round.",
)
@click.option(
    "--rounds",
    type=POSITIVE_INTEGER,
    default=DEFAULT_ROUND_COUNT,
    show_default=True,
    help="The number of training rounds. Each one simulates with the previous estimates.",
)
@options.policy_option("The policy that acts in those episodes.  [default: random actions]")
@options.output_option("Where to save the estimates.  [default: with the model]")
@advanced_option(
    "--estimator",
    "estimators",
    metavar="[QUERY=]NAME",
    multiple=True,
    help="A class or an object to import, such as sklearn.svm.SVR.  [default: boosted trees]",
)
@options.seed_option
@options.set_option
@options.json_option
def estimate_command(
    plant: Plant,
    rounds: int,
    episodes: int,
    estimators: Sequence[str],
    policy_file: Path | None,
    seed: int,
    parameters: Assignments,
    output: Path | None,
    as_json: bool,
) -> None:
    """Train the model's @Estimate queries on simulated episodes."""

    output = output or plant.estimates_file
    validate_estimates_path(output)
    # The default file belongs to the model, even if an edit has renamed all its queries.
    if click.get_current_context().params["output"]:
        _refuse_foreign_estimates(output, plant)
    plant = options.apply_parameters(plant.with_estimates(None), parameters)
    names = [query.name for query in plant.metadata.estimates]
    plant, policy = options.apply_policy(plant, policy_file)
    trainer = EstimateTrainer(plant, seed, _create_estimators(estimators, names), policy)
    with progress_bar(rounds * episodes) as show:
        round_results = list(
            trainer.run_rounds(rounds, episodes, lambda count: show(f"{count:,} episodes", count))
        )
    if not round_results[-1].estimates.trees:
        raise ModelError(f"Nothing was learned: {_NO_EXAMPLES}.")
    round_results[-1].estimates.save(output)
    trees = [{name: result.estimates.trees.get(name) for name in names} for result in round_results]
    if as_json:
        results = [
            {
                "mean_return": result.mean_return,
                "estimates": {name: _to_json(tree) for name, tree in round_trees.items()},
            }
            for result, round_trees in zip(round_results, trees, strict=True)
        ]
        print_json({"rounds": results, "files": [str(output)]})
        return
    for number, (result, round_trees) in enumerate(zip(round_results, trees, strict=True), 1):
        basis = "estimates" if number > 1 else "baselines"
        simulated = f"{format_count(episodes, 'episode')} on the {basis}"
        click.echo(f"Round {number}: {simulated}, with a mean return of {result.mean_return:.4g}.")
        for name, tree in round_trees.items():
            click.echo(f"  {name}: {_format_result(tree)}.")
    click.echo(f"The estimates are saved as {output}.")


def _refuse_foreign_estimates(path: Path, plant: Plant) -> None:

    try:
        names = Estimates.load(path).trees.keys()
    except ModelError:  # The file is missing or damaged.
        return
    if names and names.isdisjoint(query.name for query in plant.metadata.estimates):
        raise ModelError(f"Cannot overwrite {path}: it holds another model's estimates.")


_NO_EXAMPLES = "no guard held, with all inputs defined, long enough before an episode's end"


def _create_estimators(specifications: Sequence[str], names: list[str]) -> dict[str, Any]:
    """Import the estimators of --estimator, and return them by query name."""
    estimators: dict[str, Any] = {}
    for query, _, path in sorted(text.rpartition("=") for text in specifications):
        try:
            target = pkgutil.resolve_name(path.strip())
            estimator = target() if isinstance(target, type) else target
        except (ImportError, AttributeError, ValueError, TypeError) as error:
            raise ModelError(f"The estimator `{path}` cannot be created: {error}") from None
        estimators |= dict.fromkeys([query.strip()] if query else names, estimator)
    return estimators


def _to_json(tree: EstimateTree | None) -> dict[str, Any]:
    held_out = asdict(tree.score) if tree and tree.score else None
    return {"examples": tree.example_count if tree else 0, "held_out": held_out}


def _format_result(tree: EstimateTree | None) -> str:
    if tree is None:
        return f"left to its baseline, as {_NO_EXAMPLES}"
    examples, score = format_count(tree.example_count, "example"), tree.score
    if score is None:
        return f"{examples}, from too few episodes to hold any out"
    measure, number_format = (
        ("accuracy", ".1%") if score.measure == "accuracy" else ("RMS error", ".3g")
    )
    value, unstored, constant = (
        format(number, number_format) for number in (score.value, score.estimator, score.constant)
    )
    comparisons = [f"{unstored} before it was stored"] * (unstored != value) + [
        f"a constant has {constant}"
    ]
    return f"{examples}, held-out {measure} {value} ({'; '.join(comparisons)})"
