"""The `generate` command."""

from functools import partial
from pathlib import Path
from typing import Any

import click

from umlrl.cli.options import force_option, print_assumptions, require_valid, with_source
from umlrl.runtime.cli.help import SectionedCommand
from umlrl.runtime.cli.options import advanced_option, json_option
from umlrl.runtime.cli.output import print_diagnostic, print_json
from umlrl.runtime.storage.errors import ModelError
from umlrl.runtime.storage.text import format_count
lazy from umlrl.codegen.packaging import writer
lazy from umlrl.codegen.packaging.loader import import_plant
lazy from umlrl.pipeline.artifacts import Build, ModelSource
lazy from umlrl.pipeline.build import build_model
lazy from umlrl.pipeline.rollout import run_validation_rollout
lazy from umlrl.pipeline.watcher import rebuild_on_change

_DIRECTORY = click.Path(file_okay=False, path_type=Path)


@click.command(cls=SectionedCommand)
@with_source
@click.option(
    "-o",
    "--output",
    type=_DIRECTORY,
    default="generated",
    show_default=True,
    metavar="DIR",
    help="The parent directory of the package.",
)
@click.option("--standalone", is_flag=True, help="Copy the runtime in, so that it needs no umlrl.")
@click.option("--watch", is_flag=True, help="Generate again whenever one of the files is saved.")
@advanced_option(
    "--templates",
    type=_DIRECTORY,
    metavar="DIR",
    help="Jinja templates that override the built-in ones.",
)
@force_option
@json_option
def generate_command(source: ModelSource, watch: bool, as_json: bool, **settings: Any) -> None:
    """Generate a model's Python package, with its environment and its agent.

    After an edit, run it again to update the package and list the changes. The other commands need
    no package.
    """

    if not watch:
        _write_package(build_model(source), settings, as_json)
        return

    write = partial(_write_package_in_watch_mode, settings=settings, as_json=as_json)
    rebuild_on_change(source, settings["templates"], write)


def _write_package(build: Build, settings: dict[str, Any], as_json: bool) -> None:

    if build.compilation and not build.diagnostics.errors:
        run_validation_rollout(
            import_plant(build.compilation), build.compilation, build.diagnostics
        )
    metadata = require_valid(build).get_compilation().metadata
    package = writer.generate_package(build.get_compilation(), **settings)
    print_assumptions(build)
    if as_json:
        print_json({"files": [str(package.directory)], "changes": package.changes})
        return
    sizes = len(metadata.variables), len(metadata.actions), len(metadata.events)
    counts = ", ".join(map(format_count, sizes, ("variable", "action", "event"), strict=True))
    click.echo(f"Wrote {package.directory}: {counts}.")
    for line in package.changes or ["the process is unchanged"] * (not package.is_new):
        click.echo(f"  {line}")


def _write_package_in_watch_mode(build: Build, settings: dict[str, Any], as_json: bool) -> None:
    try:
        _write_package(build, settings, as_json)
        # --force applies only to the edits that existed when watching began.
        settings["force"] = False
    except (ModelError, OSError) as error:
        print_diagnostic("error", error)
    except click.exceptions.Exit:
        pass
    click.echo("Watching for changes; Ctrl-C stops.", err=as_json)
