"""The `init` command."""

from dataclasses import replace

import click

from umlrl.cli.options import force_option, print_written, require_valid, with_files
from umlrl.runtime.cli.help import SectionedCommand
from umlrl.runtime.cli.options import json_option
from umlrl.runtime.cli.output import print_diagnostic
from umlrl.runtime.storage.errors import ModelError
from umlrl.runtime.storage.files import write_atomically
from umlrl.runtime.storage.text import format_count
lazy from umlrl.frontend.readers.files import get_marks_path
lazy from umlrl.pipeline.artifacts import ModelSource
lazy from umlrl.pipeline.build import build_model
lazy from umlrl.writers.assumptions import add_assumptions
lazy from umlrl.writers.marks_file import write_initial_marks


@click.command(cls=SectionedCommand)
@with_files
@click.option("--update", is_flag=True, help="Add the unconfirmed assumptions to the marks file.")
@force_option
@json_option
def init_command(source: ModelSource, update: bool, force: bool, as_json: bool) -> None:
    """Write a marks file that confirms the model's assumptions, for you to review and edit.

    The file is written next to MODEL, and suggests further marks in comments.
    """

    if update and force:
        raise click.UsageError("Give --update or --force, not both.")
    path = get_marks_path(source.model)
    is_update = path.exists() and not force
    if is_update and not update:
        raise ModelError(
            f"There is already {path}. Add the unconfirmed assumptions to it with --update, "
            "or overwrite it with --force."
        )
    build = build_model(replace(source, reads_marks_file=is_update))
    # A new marks file may fix the model's errors, but an existing one is updated only without any.
    if build.model is None or is_update:
        require_valid(build)
    assert build.model
    if is_update:
        # The user's comments may contain bytes that are not UTF-8, which must be preserved.
        with path.open(encoding="utf-8-sig", errors="surrogateescape") as file:
            text = add_assumptions(file.read(), build.assumptions)
            text = text.replace("\n", "\r\n") if file.newlines == "\r\n" else text
    else:
        text = write_initial_marks(build.model, build.assumptions)
    write_atomically(path, text.encode(errors="surrogateescape"))
    print_written([path], as_json)
    if count := len(build.assumptions):
        print_diagnostic(
            "note",
            f"it confirms {format_count(count, 'assumption')}: check them against the plant.",
        )
    if errors := build.diagnostics.errors:
        print_diagnostic(
            "note",
            f"the model has {format_count(len(errors), 'error')}, which `umlrl check` lists.",
        )
