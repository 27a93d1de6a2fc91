"""The `solve` command."""

from pathlib import Path
from typing import Any

import click

from ..core.variables import format_value
from ..storage.errors import format_names
from ..storage.text import format_count
from . import options
from .options import Assignments
from .output import print_json, print_rows, progress_bar
lazy from ..core.plant import Plant
lazy from ..deployment.saving import validate_policy_output
lazy from ..solver import solve
lazy from ..solver.solution import differs_within_horizon

_MEAN_VALUE_LABELS = {
    "discounted": "mean value of a start",
    "average": "long-run reward per step",
    "horizon": "mean return in {}",
}


@click.command()
@options.state_option("Also print the value and an optimal action of this state.")
@options.output_option("Where to save an optimal policy.")
@options.shield_option
@options.set_option
@options.json_option
def solve_command(
    plant: Plant,
    state: Assignments,
    output: Path | None,
    shield: bool,
    parameters: Assignments,
    as_json: bool,
) -> None:
    """Enumerate the reachable states, and compute their exact values."""

    plant = options.apply_parameters(plant, parameters)
    query_state = options.parse_state(plant, state)
    if output:
        validate_policy_output(output, plant)
    with progress_bar() as show:
        solution = solve(plant.with_shield(shield), progress=show)
        show("solving within the horizon")
        within_horizon = solution.mean_value_within_horizon if solution.horizon_matters else None
    task = plant.metadata.task
    horizon = format_count(task.horizon, "step")
    result: dict[str, Any] = {
        "states": solution.n_states,
        "triggered": solution.n_triggered,
        "pairs": solution.n_pairs,
        "objective": task.objective,
        "mean_value": solution.mean_value,
        "horizon": task.horizon,
        "mean_value_within_horizon": within_horizon,
    }
    rows = {
        "reachable states": f"{solution.n_states:,}",
        "triggered states": f"{solution.n_triggered:,}",
        "valid state-action pairs": f"{solution.n_pairs:,}",
        _MEAN_VALUE_LABELS[task.objective].format(horizon): f"{solution.mean_value:.6f}",
    }
    if within_horizon is not None:
        rows[f"within {horizon}"] = f"{within_horizon:.6f}"
    if output:
        options.save_policy(solution.policy(), output, is_verified=True)
        result["policy"] = rows["optimal policy"] = str(output)
    if query_state:
        assumed = {
            name: value for name, value in plant.instance_state.items() if name not in query_state
        }
        if assumed:
            rows["as in the instance"] = format_names(
                [f"{name} = {format_value(value)}" for name, value in assumed.items()], 40
            )
        result["from_instance"], query_state = assumed, assumed | query_state
        result |= {"value": solution.value(query_state), "action": solution.action(query_state)}
        result["value_within_horizon"] = solution.value_within_horizon(query_state)
        rows["value of the given state"] = f"{result['value']:.6f}"
        if differs_within_horizon(result["value"], result["value_within_horizon"]):
            rows[f"its value within {horizon}"] = f"{result['value_within_horizon']:.6f}"
        rows["best action"] = result["action"] or "none is valid"
    print_json(result) if as_json else print_rows(rows)
