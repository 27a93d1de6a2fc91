"""Assembles the commands that run a plant, and maps errors and signals to exit codes."""

import signal
from functools import partial
from typing import Any

import click

from ..storage.errors import ModelError
from ..storage.signals import TerminationHandler, handle_signal
from .estimate import estimate_command
from .evaluate import evaluate_command
from .heal import heal_command
from .help import SectionedCommand, SectionedGroup
from .options import Decorator
from .output import EXIT_INTERRUPTED, EXIT_TERMINATED, print_diagnostic, print_model_warnings
from .run import run_controller_command
from .simulate import simulate_command
from .solve import solve_command
from .train import train_command
from .verify import verify_command
lazy from ..core.plant import Plant

_PLANT_COMMANDS = (
    *(train_command, simulate_command, solve_command, evaluate_command),
    *(verify_command, run_controller_command, heal_command, estimate_command),
)

CONTEXT_SETTINGS = {"help_option_names": ["-h", "--help"], "max_content_width": 100}


class CommandGroup(SectionedGroup):
    """A group whose commands handle invalid input, Ctrl-C and SIGTERM in the same way."""

    def invoke(self, ctx: click.Context) -> Any:
        """Run the subcommand, and exit with EXIT_TERMINATED if it was stopped by SIGTERM."""
        termination = TerminationHandler()
        try:
            with handle_signal(signal.SIGTERM, termination), print_model_warnings():
                return self._invoke_and_report(ctx)
        except click.exceptions.Exit:
            if termination.was_called:
                ctx.exit(EXIT_TERMINATED)
            raise

    def _invoke_and_report(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise  # click exits silently when its output pipe is closed.
        except (ModelError, OSError, MemoryError, KeyboardInterrupt) as error:
            if is_interrupt := isinstance(error, KeyboardInterrupt):
                click.echo("Interrupted.", err=True)
            else:
                print_diagnostic("error", error)
            for note in getattr(error, "__notes__", ()):
                click.echo(note, err=True)
            ctx.exit(EXIT_INTERRUPTED if is_interrupt else 1)


def build_plant_commands(bind_plant: Decorator, **overrides: Decorator) -> dict[str, click.Command]:
    """Return the commands that run a plant, by name.

    Args:
        bind_plant: Turns a callback `(plant, **options)` into one that takes only options. It may
            add options of its own.
        **overrides: Decorators to use instead of `bind_plant`, by command name.
    """
    commands: dict[str, click.Command] = {}
    for unbound in _PLANT_COMMANDS:
        assert unbound.name and unbound.callback
        callback = overrides.get(unbound.name, bind_plant)(unbound.callback)
        command = click.command(unbound.name, SectionedCommand, help=unbound.help)(callback)
        command.params[:0] = unbound.params
        commands[unbound.name] = command
    return commands


def build_package_cli(plant: Plant, help: str) -> click.Group:
    """Return the command line of the generated package that holds `plant`, described by `help`."""
    commands = build_plant_commands(lambda callback: partial(callback, plant))
    if not plant.metadata.estimates:
        del commands["estimate"]
    return CommandGroup(commands=commands, help=help, context_settings=CONTEXT_SETTINGS)
