"""The `export` command."""

from pathlib import Path

import click

from umlrl.cli.options import compile_plant, force_option, with_source
from umlrl.runtime.cli import options
from umlrl.runtime.cli.help import SectionedCommand
from umlrl.runtime.cli.output import print_json, progress_bar
from umlrl.runtime.storage.errors import ModelError
from umlrl.runtime.storage.files import write_atomically
lazy from umlrl.exports import exporter
lazy from umlrl.exports.output_path import validate_export_path
lazy from umlrl.pipeline.artifacts import Build, ModelSource
lazy from umlrl.runtime.core.plant import Plant

_FORMAT_BY_SUFFIX = {".ocl": "ocl", ".py": "python", ".c": "c", ".st": "st", ".soil": "soil"}


@click.command(cls=SectionedCommand)
@with_source
@options.output_option("The file to write.  [default: standard output]")
@click.option(
    "--to",
    "output_format",
    type=click.Choice(list(_FORMAT_BY_SUFFIX.values())),
    help="The output format.  [default: from the suffix of -o]",
)
@options.policy_option(
    "The policy to export.  [default: the controller; if the model can't be solved, "
    "the one that train wrote]"
)
@options.advanced_option(
    "--within",
    type=options.NumberType(float, 0, 100),
    default=1,
    show_default=True,
    metavar="PERCENT",
    help="The loss of value that is accepted in return for fewer OCL rules.",
)
@options.seed_option
@options.set_option
@options.shield_option
@force_option
@options.json_option
def export_command(
    source: ModelSource,
    output: Path | None,
    output_format: str | None,
    policy_file: Path | None,
    within: float,
    seed: int,
    parameters: options.Assignments,
    shield: bool,
    force: bool,
    as_json: bool,
) -> None:
    """Export the controller as rules or as code that runs without umlrl.

    The formats are OCL rules; a controller in Python, C or Structured Text (st); and a SOIL script
    of one episode's calls.
    """
    output_format = output_format or _FORMAT_BY_SUFFIX.get(output.suffix.lower() if output else "")
    if output_format is None:
        raise click.UsageError(
            f"Choose a format: give --to {'|'.join(_FORMAT_BY_SUFFIX.values())}, "
            f"or -o with a name that ends in one of {' '.join(_FORMAT_BY_SUFFIX)}"
        )
    within_source = click.get_current_context().get_parameter_source("within")
    if output_format != "ocl" and within_source is click.core.ParameterSource.COMMANDLINE:
        raise click.UsageError("--within is for --to ocl. The other formats are exact.")

    build, plant = compile_for_export(source, parameters, output, force)
    plant = options.apply_parameters(plant, parameters).with_shield(shield)

    def run_export(file: Path | None) -> exporter.ExportResult:
        policy = options.load_policy(plant, file) if file else None
        with progress_bar() as show:
            return exporter.export_policy(
                build, plant, output_format, policy, output, seed, within / 100, show
            )

    try:
        result = run_export(file := policy_file)
    except exporter.UnsolvableError as error:
        if not (file := options.find_trained_policy(plant)):
            raise ModelError(f"{error}\nTo export a learned policy, run `train` first.") from None
        result = run_export(file)
    if output:
        write_atomically(output, result.text.encode())
    if as_json:
        text = {"files": [str(output)]} if output else {"text": result.text}
        print_json({"to": output_format, "policy": file and str(file), **result.statistics, **text})
    elif output:
        click.echo(f"Wrote {output}: {file or 'the controller'} as {result.summary}.")
        if sentence := result.interventions.format_summary():
            click.echo(sentence)
    else:
        click.echo(result.text.encode(), nl=False)
    if not file:
        options.report_unused_policy(plant)


def compile_for_export(
    source: ModelSource, parameters: options.Assignments, output: Path | None, force: bool
) -> tuple[Build, Plant]:
    """Compile `source`, and unless `force` is set, check that `output` may be overwritten."""
    build, plant = compile_plant(source, parameters)
    if output and not force:
        validate_export_path(output, build)
    return build, plant
