"""The `train-adapter` command."""

from pathlib import Path

import click

from umlrl.cli.case_options import cases_option, domain_option, read_case_base
from umlrl.cli.options import force_option, refuse_overwriting
from umlrl.runtime.cli.help import SectionedCommand
from umlrl.runtime.cli.options import (
    NON_NEGATIVE_INTEGER,
    advanced_option,
    json_option,
    output_option,
    seed_option,
)
from umlrl.runtime.cli.output import print_json, progress_bar
from umlrl.runtime.storage.text import format_count
lazy from umlrl.workflows.agent.policy import AGENT_ARCHIVE
lazy from umlrl.workflows.agent.training import train_agent


@click.command(cls=SectionedCommand)
@cases_option
@output_option("Where to save the agent.", required=True)
@advanced_option(
    "--steps",
    type=NON_NEGATIVE_INTEGER,
    help="The number of DQN steps after imitating search.  [default: 60000]",
)
@domain_option
@seed_option
@force_option
@json_option
def train_adapter_command(
    cases: Path,
    domain: Path | None,
    steps: int | None,
    seed: int,
    output: Path,
    force: bool,
    as_json: bool,
) -> None:
    """Train an agent for `adapt --agent` on a directory of BPMN workflows."""
    refuse_overwriting([output], force)

    AGENT_ARCHIVE.validate_output_path(output)
    case_base = read_case_base(cases, domain)
    with progress_bar() as show:
        training = train_agent(case_base, seed, steps, progress=show)
    training.agent.save(output)
    if as_json:
        print_json(
            {
                "problems": training.problem_count,
                "solved": training.solved_fraction,
                "files": [str(output)],
            }
        )
        return
    click.echo(f"It learned on {format_count(training.problem_count, 'generated problem')}.")
    stage = "before" if training.agent is training.pretrained else "during"
    solved = f"{training.solved_fraction:.1%} of the validation problems"
    click.echo(f"At its best, {stage} DQN, it solved {solved}.")
    click.echo(f"Wrote {output}.")
