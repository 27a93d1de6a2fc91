"""The `eval` command."""

import os
import re
from pathlib import Path

import click

from umlrl.cli.options import instance_option, ocl_option, print_diagnostics, require_valid
from umlrl.runtime.cli.help import SectionedCommand
from umlrl.runtime.cli.options import json_option
from umlrl.runtime.cli.output import print_json
lazy from umlrl.frontend.session import ShellSession
lazy from umlrl.interpreter.formatting import format_value
lazy from umlrl.pipeline.artifacts import ModelSource
lazy from umlrl.pipeline.passes import load_model


# An expression may begin with a minus, as `-height` does, so click must know no short option.
@click.command(
    "eval",
    SectionedCommand,
    context_settings={"ignore_unknown_options": True, "help_option_names": ["--help"]},
)
@click.argument("arguments", nargs=-1, required=True, metavar="[MODEL] EXPRESSION")
@instance_option
@ocl_option
@json_option
def eval_command(
    arguments: tuple[str, ...], instance: Path | None, ocl: Path | None, as_json: bool
) -> None:
    """Evaluate an OCL query, on a model's instance or on its own."""
    if "-h" in arguments:
        click.echo(click.get_current_context().get_help())
        return

    *models, expression = arguments
    for option in filter(re.compile(r"--[a-z-]+").fullmatch, arguments):
        raise click.NoSuchOption(option)
    # Unlike Path.is_file, os.path's takes a text that is too long to be a file's name.
    if len(models) > 1 or (not models and (instance or ocl or os.path.isfile(expression))):  # noqa: PTH113
        raise click.UsageError("Give a MODEL and then one EXPRESSION, in quotes.")
    session = ShellSession()
    if models:
        build = require_valid(load_model(ModelSource(Path(models[0]), instance, ocl)))
        session = ShellSession(build.model, build.instance.graph if build.instance else None)
    result = session.evaluate(expression)
    print_diagnostics(session.warnings)
    if as_json:
        print_json({"value": format_value(result.value), "type": str(result.type)})
    else:
        click.echo(result)
