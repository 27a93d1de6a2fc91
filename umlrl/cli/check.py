"""The `check` command."""

from dataclasses import asdict
from typing import Any

import click
lazy from rich.console import Console
lazy from rich.table import Column, Table

from umlrl.cli.options import print_assumptions, print_diagnostics, with_source
from umlrl.runtime.cli.help import SectionedCommand
from umlrl.runtime.cli.options import Assignments, apply_parameters, json_option, set_option
from umlrl.runtime.cli.output import print_json
lazy from umlrl.analysis import description
lazy from umlrl.codegen.packaging.loader import import_plant
lazy from umlrl.frontend.readers.loader import summarize_model
lazy from umlrl.pipeline.artifacts import Build, ModelSource
lazy from umlrl.pipeline.build import build_model
lazy from umlrl.pipeline.rollout import run_validation_rollout


@click.command(cls=SectionedCommand)
@with_source
@set_option
@json_option
def check_command(source: ModelSource, parameters: Assignments, as_json: bool) -> None:
    """Show a model's variables, actions, events and rewards, and all of its diagnostics."""

    build = build_model(source)
    if build.compilation and not build.diagnostics.errors:
        plant = apply_parameters(import_plant(build.compilation), parameters)
        run_validation_rollout(plant, build.compilation, build.diagnostics)
    if as_json:
        print_json(_to_json(build))
    else:
        _print_tables(build)
        print_assumptions(build)
        print_diagnostics(build.diagnostics)
    if build.diagnostics.errors:
        raise click.exceptions.Exit(1)


def _to_json(build: Build) -> dict[str, Any]:

    metadata = build.compilation and build.compilation.metadata
    return {
        "model": build.model and summarize_model(build.model),
        "instance": build.instance and build.instance.origin,
        "variables": [variable.name for variable in metadata.variables] if metadata else [],
        "actions": metadata.actions if metadata else [],
        "assumptions": [asdict(record) for record in build.assumption_records],
        "problems": [
            {
                "severity": diagnostic.severity,
                "file": diagnostic.location.file,
                "line": diagnostic.location.line,
                "column": diagnostic.location.column,
                "message": diagnostic.message,
                "hint": diagnostic.hint,
            }
            for diagnostic in build.diagnostics
        ],
    }


def _print_tables(build: Build) -> None:

    console = Console(markup=False, highlight=False, emoji=False)
    if not console.is_terminal:
        console.width = 100
    with console.capture() as captured:
        for line in build.format_summary():
            console.print(line)
        for summary in (
            description.build_summary_tables(build.compilation.spec) if build.compilation else ()
        ):
            columns = (Column(header, overflow="fold") for header in summary.headers)
            table = Table(*columns, box=None, pad_edge=False)
            for row in summary.rows:
                table.add_row(*row)
            console.print(f"\n{summary.title}", style="bold")
            console.print(table, style="none")
    for line in captured.get().splitlines():
        click.echo(line.rstrip())
