"""The `run` command."""

import sys
from dataclasses import asdict
from functools import partial
from pathlib import Path
from statistics import fmean

import click

from ..storage.text import format_count
from . import options
from .help import AdvancedOption
from .options import FILE, NON_NEGATIVE_INTEGER, Assignments, AssignmentType, advanced_option
from .output import print_json, record_staleness
lazy from ..control import Controller
lazy from ..control.json_lines import serve_json_lines
lazy from ..control.simulation import ParameterDrift, RunSummary, run_closed_loop
lazy from ..core.plant import Plant
lazy from ..deployment.saving import validate_policy_output
lazy from ..policies.storage import read_provenance


@click.command("run")
@click.option("--stdio", is_flag=True, help="Control a real plant: read states as JSON lines.")
@click.option("--knowledge", type=FILE, help="The knowledge base.  [default: <model>.db]")
@options.policy_option("The policy to follow.  [default: optimal actions]")
@options.state_option("Start from this state.")
@click.option(
    "--steps",
    type=NON_NEGATIVE_INTEGER,
    help="The maximum number of steps.  [default: the horizon]",
)
@advanced_option(
    "--drift", type=AssignmentType(), multiple=True, help="Change a @Parameter during the run."
)
@advanced_option(
    "--drift-at",
    type=NON_NEGATIVE_INTEGER,
    help="The step at which it changes.  [default: half of --steps]",
)
@options.output_option("Where to save a deep policy whenever it is healed.", cls=AdvancedOption)
@options.shield_option
@options.seed_option
@options.set_option
@options.json_option
def run_controller_command(
    plant: Plant,
    knowledge: Path | None,
    policy_file: Path | None,
    stdio: bool,
    steps: int | None,
    state: Assignments,
    drift: Assignments,
    drift_at: int | None,
    output: Path | None,
    shield: bool,
    seed: int,
    parameters: Assignments,
    as_json: bool,
) -> None:
    """Run the controller on the simulated plant, or on a real one.

    When an invariant fails, the controller leads the plant back to a safe state, or stops it.
    """

    if stdio and (state or drift or steps is not None):
        raise click.UsageError("--state, --steps and --drift are for a simulation, not --stdio.")
    if drift_at is not None and not drift:
        raise click.UsageError("--drift-at is the step of a --drift, but none is given.")
    plant = options.apply_parameters(plant, parameters)
    start = options.parse_state(plant, state)
    knowledge = knowledge or options.get_default_path(plant, ".db")
    default_drift_step = (plant.metadata.task.horizon if steps is None else steps) // 2
    drift_values = options.parse_assignments(drift, plant.metadata.parameters)
    scheduled_drift = (
        ParameterDrift(default_drift_step if drift_at is None else drift_at, drift_values)
        if drift
        else None
    )
    if output:
        validate_policy_output(output, plant)
    with Controller(
        plant, knowledge, policy=policy_file, shield=shield, seed=seed, is_simulated=not stdio
    ) as controller:
        if policy_file:
            options.report_restored_options(policy_file, plant, controller.plant, shield)
            record_staleness(not read_provenance(policy_file).matches_plant(controller.plant))
        if output:
            if not controller.network:
                raise click.UsageError("-o is for a deep --policy. Tables go to --knowledge.")
            controller.on_healed = partial(options.save_policy, path=output, is_verified=True)
        if stdio:
            for response in serve_json_lines(controller, sys.stdin.buffer):
                print(response, flush=True)
        elif as_json:
            print_json(
                asdict(run_closed_loop(controller, steps, seed, start, drift=scheduled_drift))
            )
        else:
            click.echo(
                _format_summary(
                    run_closed_loop(controller, steps, seed, start, _print_entry, scheduled_drift)
                )
            )


def _print_entry(time: float, kind: str, text: str) -> None:
    click.echo(f"{time:>8.10g} s  {kind:<7}  {text}")


def _format_summary(summary: RunSummary) -> str:
    triggers = summary.reconfigurations
    durations = [trigger.duration for trigger in triggers if trigger.duration is not None]
    prefix = "The plant was stopped after" if summary.status == "stopped" else "The plant ran for"
    text = (
        f"{prefix} {format_count(summary.ticks, 'tick')} ({summary.time:.10g} s), with "
        f"{format_count(len(triggers), 'trigger')} and "
        f"{format_count(len(summary.learnings), 'learning')}."
    )
    if durations:
        text += (
            f"\n{format_count(len(durations), 'reconfiguration')} took "
            f"{fmean(durations):.3g} s on average, and {max(durations):g} s at most."
        )
    return text
