"""The `compare` command."""

from pathlib import Path

import click

from umlrl.cli.options import compile_plant, split_values, with_source
from umlrl.cli.study_options import create_runner, print_study, steps_option, study_options
from umlrl.runtime.cli import options
from umlrl.runtime.cli.help import SectionedCommand
from umlrl.runtime.cli.options import Assignments
lazy from umlrl.pipeline.artifacts import ModelSource
lazy from umlrl.studies import comparison


@click.command(cls=SectionedCommand)
@with_source
@click.option(
    "--learner",
    "learners",
    metavar="NAME,...",
    multiple=True,
    help="Which of umlrl, default, smart and greedy to run.  [default: all]",
)
@steps_option
@options.set_option
@study_options(seeds=30)
def compare_command(
    source: ModelSource,
    learners: tuple[str, ...],
    steps: int | None,
    parameters: Assignments,
    seeds: int,
    seed: int,
    jobs: int | None,
    csv: Path | None,
    scheduler: str | None,
    output: Path | None,
    as_json: bool,
) -> None:
    """Compare learning with and without the model's constraints.

    The learners are umlrl's own, and the default, smart and greedy settings of Ben Hadj Ali and
    Ben Ahmed (2024). Each trial is saved when it finishes, so an interrupted study resumes.
    """

    _, plant = compile_plant(source, parameters)
    plant = options.apply_parameters(plant, parameters)
    names = split_values(learners) or list(comparison.LEARNERS)
    with create_runner(plant, output, csv, jobs, scheduler) as runner:
        result = comparison.compare(plant, range(seed, seed + seeds), steps, names, runner=runner)
    print_study(result, csv, runner, as_json)
