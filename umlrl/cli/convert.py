"""The `convert` command."""

from pathlib import Path

import click

from umlrl.cli.options import (
    force_option,
    print_written,
    refuse_overwriting,
    require_valid,
    with_files,
)
from umlrl.ir.diagnostics import Diagnostics
from umlrl.runtime.cli.help import SectionedCommand
from umlrl.runtime.cli.options import json_option, output_option
from umlrl.runtime.storage.errors import ModelError
from umlrl.runtime.storage.files import write_atomically
lazy from umlrl.pipeline.artifacts import ModelSource
lazy from umlrl.pipeline.passes import load_model
lazy from umlrl.writers.conversion import convert_model


@click.command(cls=SectionedCommand)
@with_files
@output_option("The file to write, whose name ends in .use, .xmi or .uml.", required=True)
@click.option("--lossy", is_flag=True, help="Write it even if the result behaves differently.")
@force_option
@json_option
def convert_command(
    source: ModelSource, output: Path, lossy: bool, force: bool, as_json: bool
) -> None:
    """Write a model as USE text or as Eclipse UML2 XMI."""

    build, files = load_model(source), {}
    losses = Diagnostics()
    if build.model and build.instance and not build.diagnostics.errors:
        has_instance = build.instance.files or build.model.instance
        graph = build.instance.graph if has_instance else None
        files = convert_model(build.model, graph, output, losses)
    build.diagnostics.extend(losses)
    require_valid(build)
    if list(losses) and not lossy:
        raise ModelError(
            f"Nothing was written, since {output} would not behave as {source.model} does. "
            "Pass --lossy to write it anyway."
        )
    refuse_overwriting(files, force)
    for path, text in files.items():
        write_atomically(path, text.encode())
    print_written(files, as_json)
