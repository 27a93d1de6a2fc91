"""The `report` command."""

from pathlib import Path

import click

from umlrl.cli.options import compile_plant, print_written, with_source
from umlrl.cli.study_options import seed_options, steps_option
from umlrl.runtime.cli import options
from umlrl.runtime.cli.help import SectionedCommand
from umlrl.runtime.cli.options import Assignments
from umlrl.runtime.cli.output import progress_bar
from umlrl.runtime.storage.files import write_atomically
lazy from umlrl.pipeline.artifacts import ModelSource
lazy from umlrl.report.page import render_report, validate_report_path
lazy from umlrl.studies import Runner


@click.command(cls=SectionedCommand)
@with_source
@options.output_option("The file to write.  [default: <model>.html]")
@options.policy_option(
    "The policy to show.  [default: the one that train wrote, or else the controller]"
)
@steps_option
@seed_options(None)
@options.set_option
@options.json_option
def report_command(
    source: ModelSource,
    output: Path | None,
    policy_file: Path | None,
    steps: int | None,
    seeds: int | None,
    seed: int,
    jobs: int | None,
    parameters: Assignments,
    as_json: bool,
) -> None:
    """Write one HTML page for a design review.

    The page has the model's diagrams and tables, learning curves, the policy and its rules, the
    findings of `verify`, and episodes to step through. The curves take most of the time.
    """

    build, plant = compile_plant(source, parameters)
    plant = options.apply_parameters(plant, parameters)
    validate_report_path(output := output or options.get_default_path(plant, ".html"))
    plant, policy = options.apply_policy(plant, policy_file or options.find_trained_policy(plant))
    with progress_bar() as show:
        runner = Runner(
            jobs=jobs,
            progress=lambda completed, total: show(f"learning: {completed} of {total} runs"),
        )
        page = render_report(build, plant, policy, seed, seeds, steps, runner, show)
    write_atomically(output, page.encode())
    print_written([output], as_json)
