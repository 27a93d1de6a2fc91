"""The options and output that `sweep`, `compare` and `report` share."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import click

from umlrl.runtime.cli import options
from umlrl.runtime.cli.help import AdvancedOption
from umlrl.runtime.cli.options import FILE, POSITIVE_INTEGER, Decorator, advanced_option
from umlrl.runtime.cli.output import EXIT_INTERRUPTED, print_json, progress_bar
from umlrl.runtime.storage.text import format_count
lazy from umlrl.runtime.core.plant import Plant
lazy from umlrl.studies import Runner
lazy from umlrl.studies.comparison import LearnerComparison
lazy from umlrl.studies.parameter_sweep import SweepResult
lazy from umlrl.studies.tables import validate_csv_output, write_csv

steps_option = click.option(
    "--steps",
    type=POSITIVE_INTEGER,
    help="The number of training steps for each seed.  [default: fitted to the model]",
)


def seed_options(default: int | None) -> Decorator:
    """Return the options --seeds, with `default`, --seed and --jobs."""
    return options.combine_options(
        click.option(
            "--seeds",
            type=options.NumberType(int, 1, 1_000_000),
            default=default,
            help=f"The number of seeds, starting at --seed.  [default: {default or '2 or 5'}]",
        ),
        options.seed_option,
        advanced_option(
            "-j",
            "--jobs",
            type=POSITIVE_INTEGER,
            help="The number of processes.  [default: one per core]",
        ),
    )


def study_options(seeds: int) -> Decorator:
    """Return the options that select the seeds, the workers and the result files of a study."""
    output_help = "The results file, from which a study resumes.  [default: <model>.results]"
    return options.combine_options(
        seed_options(seeds),
        click.option("--csv", type=FILE, help="Also write a row for each trial to this file."),
        advanced_option("--scheduler", metavar="ADDRESS", help="Run on this Dask cluster."),
        options.output_option(output_help, cls=AdvancedOption),
        options.json_option,
    )


@contextmanager
def create_runner(
    plant: Plant, output: Path | None, csv: Path | None, jobs: int | None, scheduler: str | None
) -> Iterator[Runner]:
    """Yield a `Runner` for the study options, which shows its progress."""

    if jobs and scheduler is not None:
        raise click.UsageError("Give --jobs or --scheduler, not both.")
    output = output or options.get_default_path(plant, ".results")
    if output.suffix.lower() == ".csv" or (csv and csv.resolve() == output.resolve()):
        raise click.UsageError("-o names the file to resume from. Name a CSV file with --csv.")
    if csv:
        validate_csv_output(csv, output)
    has_started = False

    def notify(text: str) -> None:
        click.echo(text, err=True)

    def report_progress(completed_count: int, trial_count: int) -> None:
        nonlocal has_started
        trials = format_count(trial_count, "trial")
        if completed_count and not has_started:
            notify(f"{output} already has {completed_count:,} of the {trials}.")
        has_started = True
        show(f"{completed_count:,} of {trials}", 100 * completed_count / trial_count)

    try:
        with progress_bar(100) as show:
            yield Runner(output, jobs, scheduler, report_progress, notify)
    except KeyboardInterrupt:
        notify(f"Interrupted. Finished trials are saved in {output}; the same command resumes.")
        raise click.exceptions.Exit(EXIT_INTERRUPTED) from None


def print_study(
    result: SweepResult | LearnerComparison, csv: Path | None, runner: Runner, as_json: bool
) -> None:
    """Print the summary of `result`, and write its rows to `csv` if that is given."""

    print_json(result.to_json()) if as_json else click.echo("\n".join(result.format_summary()))
    if csv:
        write_csv(csv, result.list_rows(), runner.results)
