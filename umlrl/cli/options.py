"""The arguments that identify a model, and the functions that load it and print its diagnostics."""

from collections.abc import Iterable
from dataclasses import replace
from functools import wraps
from operator import attrgetter
from pathlib import Path
from typing import Any

import click

from umlrl.ir.diagnostics import Diagnostic, Diagnostics
from umlrl.runtime.cli.options import Assignments, Callback, apply_parameters, common_option
from umlrl.runtime.cli.output import print_diagnostic, print_json
from umlrl.runtime.core.assumptions import format_assumptions
from umlrl.runtime.storage.errors import ModelError
from umlrl.runtime.storage.text import format_count
lazy from umlrl.codegen.packaging.loader import import_plant
lazy from umlrl.frontend.readers.files import get_marks_path
lazy from umlrl.pipeline.artifacts import Build, ModelSource
lazy from umlrl.pipeline.build import build_model
lazy from umlrl.pipeline.rollout import check_event_rates
lazy from umlrl.runtime.core.plant import Plant

# The readers validate paths, so that `check --json` reports a bad one as a diagnostic.
PATH = click.Path(path_type=Path)

instance_option = common_option(
    "--instance",
    type=PATH,
    metavar="FILE",
    help="The objects: a SOIL script or XMI.  [default: beside MODEL]",
)
ocl_option = common_option(
    "--ocl", type=PATH, metavar="FILE", help="Additional OCL constraints.  [default: beside MODEL]"
)
force_option = common_option("--force", is_flag=True, help="Overwrite existing files.")


def with_files(callback: Callback) -> Callback:
    """Add MODEL, --instance and --ocl, and pass them to `callback` as one `ModelSource`."""

    @click.argument("model", type=PATH)
    @instance_option
    @ocl_option
    @wraps(callback)
    def command(model: Path, instance: Path | None, ocl: Path | None, **options: Any) -> None:

        callback(ModelSource(model, instance, ocl), **options)

    return command


def with_source(callback: Callback) -> Callback:
    """Add the parameters of `with_files`, --reach and --avoid, as one `ModelSource`."""
    settings: dict[str, Any] = {"multiple": True, "metavar": "STATE|OCL"}

    @with_files
    @common_option("--reach", help="Add a goal. It may be repeated.", **settings)
    @common_option("--avoid", help="Add a failure. It may be repeated.", **settings)
    @wraps(callback)
    def command(
        source: ModelSource, reach: tuple[str, ...], avoid: tuple[str, ...], **options: Any
    ) -> None:
        callback(replace(source, reach=reach, avoid=avoid), **options)

    return command


def compile_plant(source: ModelSource, parameters: Assignments = ()) -> tuple[Build, Plant]:
    """Compile `source` and import its plant. Print the diagnostics, and exit with 1 on an error.

    The values of --set in `parameters` only affect the diagnostics. The plant has the defaults.
    """
    build = require_valid(build_model(source))
    compilation, diagnostics = build.get_compilation(), Diagnostics()
    plant = import_plant(compilation)
    check_event_rates(apply_parameters(plant, parameters), compilation.spec, diagnostics)
    print_diagnostics(diagnostics)
    if assumption_count := len(build.assumptions):
        assumptions = format_count(assumption_count, "unconfirmed assumption")
        print_diagnostic("note", f"the model runs with {assumptions}, which `umlrl check` lists.")
    return build, plant


def require_valid(build: Build) -> Build:
    """Print the warnings and errors of `build`, and exit with 1 if it has errors."""
    print_diagnostics(
        diagnostic for diagnostic in build.diagnostics if diagnostic.severity != "note"
    )
    if build.diagnostics.errors:
        raise click.exceptions.Exit(1)
    return build


def print_diagnostics(diagnostics: Iterable[Diagnostic]) -> None:
    """Print `diagnostics` on standard error, in the order of their source locations."""
    ordered = sorted(
        diagnostics, key=attrgetter("location.file", "location.line", "location.column")
    )
    for diagnostic in ordered:
        print_diagnostic(diagnostic.severity, diagnostic)
    if (error_count := sum(diagnostic.severity == "error" for diagnostic in ordered)) > 1:
        click.echo(format_count(error_count, "error"), err=True)


def print_assumptions(build: Build) -> None:
    """Print the unconfirmed assumptions of `build` on standard error, grouped by kind."""

    if records := build.assumption_records:
        print_diagnostic(
            "note", f"{format_count(len(records), 'assumption')} about {build.source.model}:"
        )
        click.echo(format_assumptions(records), err=True)
        command = (
            "umlrl init --update" if get_marks_path(build.source.model).exists() else "umlrl init"
        )
        click.echo(f"`{command}` writes them all to the marks file, to edit and confirm.", err=True)


def print_written(files: Iterable[Path], as_json: bool) -> None:
    """Print the paths of the `files` that a command wrote."""
    if as_json:
        print_json({"files": [str(path) for path in files]})
    else:
        click.echo("\n".join(f"Wrote {path}." for path in files))


def refuse_overwriting(files: Iterable[Path | None], force: bool) -> None:
    """Raise ModelError if one of `files` exists and `force` is not set.

    This is for hand-edited formats, in which generated files cannot be told from the user's own.
    """
    if not force and (existing := [str(path) for path in files if path and path.exists()]):
        raise ModelError(f"There is already {' and '.join(existing)}. Overwrite it with --force.")


def split_values(texts: Iterable[str]) -> list[str]:
    """Return the values of an option that may be repeated and may contain commas."""
    return [value.strip() for text in texts for value in text.split(",")]
