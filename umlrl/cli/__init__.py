"""The `umlrl` command, with one module for each subcommand.

The subcommands that a generated package has too are in `umlrl.runtime.cli`. All of them import the
compiler and the runtime lazily, so that `--help` loads neither NumPy nor Numba.
"""

import click

from umlrl.cli.adapt import adapt_command
from umlrl.cli.check import check_command
from umlrl.cli.compare import compare_command
from umlrl.cli.convert import convert_command
from umlrl.cli.eval import eval_command
from umlrl.cli.export import export_command
from umlrl.cli.generate import generate_command
from umlrl.cli.init import init_command
from umlrl.cli.plant_commands import PLANT_COMMANDS
from umlrl.cli.report import report_command
from umlrl.cli.sweep import sweep_command
from umlrl.cli.train_adapter import train_adapter_command
from umlrl.runtime.cli.group import CONTEXT_SETTINGS, CommandGroup


@click.group(
    cls=CommandGroup,
    commands=[
        *(check_command, generate_command, eval_command, init_command, convert_command),
        *PLANT_COMMANDS.values(),
        *(report_command, compare_command, sweep_command, export_command),
        *(adapt_command, train_adapter_command),
    ],
    context_settings=CONTEXT_SETTINGS,
    epilog="Begin with `umlrl check MODEL`. `umlrl COMMAND --help` lists a command's options.",
)
@click.version_option(package_name="umlrl")
def main() -> None:
    """Compile a UML/OCL model to a reinforcement-learning environment and agent.

    Most commands take a MODEL: a USE file, an XMI export of a UML tool, or an Ecore file.
    """
