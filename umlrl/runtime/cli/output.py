"""Prints results on standard output, and diagnostics and progress on standard error."""

import json
import re
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import click
lazy from rich.console import Console
lazy from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

from ..storage.errors import ModelWarning

EXIT_INTERRUPTED = 130
"""The shell's conventional exit code after Ctrl-C."""

EXIT_TERMINATED = 143
"""The shell's conventional exit code after SIGTERM."""

_STALENESS_KEY = "umlrl.stale"
_COLORS = {"error": "red", "warning": "yellow", "note": "cyan"}


def print_diagnostic(severity: str, diagnostic: object) -> None:
    """Print a diagnostic, an exception or a string as `location: severity: text`."""
    text, label = str(diagnostic), f"{severity}: "
    if isinstance(diagnostic, MemoryError):
        text = "There is not enough memory."
    elif isinstance(diagnostic, OSError) and diagnostic.strerror:
        text = f"{diagnostic.filename}: " * bool(diagnostic.filename) + diagnostic.strerror
    if not re.match(f"(.*: )?{label}", text):
        text = re.sub(r"^(.+?:\d+: )?", rf"\1{label}", text)
    styled = click.style(label, fg=_COLORS[severity], bold=True)
    click.echo(text.replace(label, styled, 1), err=True)


@contextmanager
def print_model_warnings() -> Iterator[None]:
    """Print each ModelWarning of the block as a diagnostic, without a line of Python source."""
    show_other = warnings.showwarning

    def show(message: Warning | str, category: type[Warning], *details: Any) -> None:
        if issubclass(category, ModelWarning):
            print_diagnostic("warning", message)
        else:
            show_other(message, category, *details)

    warnings.showwarning = show  # type: ignore[assignment]
    try:
        yield
    finally:
        warnings.showwarning = show_other


@contextmanager
def progress_bar(total: int | None = None) -> Iterator[Callable[..., None]]:
    """Yield a function `(text, completed)` that updates a transient progress bar."""

    console = Console(stderr=True)
    columns = BarColumn(), TimeElapsedColumn(), TextColumn("{task.description}", markup=False)
    with Progress(
        *columns, console=console, transient=True, disable=not console.is_terminal
    ) as bar:
        task = bar.add_task("compiling", total=total)
        yield lambda text, completed=0: bar.update(task, description=text, completed=completed)


def print_json(result: Any) -> None:
    """Print `result` as JSON, with the key `stale` if `record_staleness` was called."""
    context = click.get_current_context(silent=True)
    if context and _STALENESS_KEY in context.meta:
        result = {**result, "stale": context.meta[_STALENESS_KEY]}
    click.echo(json.dumps(result, indent=2))


def record_staleness(is_stale: bool) -> None:
    """Have `print_json` add the key `stale`, for a command that uses a policy file."""
    click.get_current_context().meta[_STALENESS_KEY] = is_stale


def print_rows(rows: Mapping[str, object]) -> None:
    """Print names and values in two aligned columns."""
    width = max(map(len, rows))
    for name, value in rows.items():
        click.echo(f"{name:<{width}}  {value}")
