"""The `sweep` command."""

from dataclasses import fields
from itertools import chain
from pathlib import Path
from typing import Any

import click

from umlrl.cli.options import compile_plant, split_values, with_source
from umlrl.cli.plant_commands import advice_options, load_advice
from umlrl.cli.study_options import create_runner, print_study, study_options
from umlrl.runtime.agents.settings import Settings
from umlrl.runtime.cli import options
from umlrl.runtime.cli.help import SectionedCommand
from umlrl.runtime.cli.options import Assignments
from umlrl.runtime.cli.output import print_diagnostic
lazy from umlrl import studies
lazy from umlrl.pipeline.artifacts import ModelSource


class _ValueListType(click.ParamType):  # type: ignore[type-arg]
    """A comma-separated list of values of one setting."""

    def __init__(self, item_type: Any, default: Any = None) -> None:
        self.item_type, self.default, self.name = item_type, default, item_type.name

    def get_metavar(self, param: click.Parameter, ctx: click.Context) -> str:
        return f"{self.item_type.get_metavar(param, ctx) or self.name.upper()},..."

    def convert(self, value: Any, param: Any, ctx: Any) -> list[Any]:
        return [
            self.default if text == "default" else self.item_type.convert(text, param, ctx)
            for text in split_values([value])
        ]


@click.command(cls=SectionedCommand)
@with_source
@click.option(
    "--set",
    "parameters",
    type=options.AssignmentType(),
    metavar="NAME=VALUE,...",
    multiple=True,
    help="The values of a @Parameter to try.",
)
@options.combine_options(
    *(
        options.setting_option(
            setting,
            type=_ValueListType(options.get_setting_type(setting), setting.default),
            multiple=True,
        )
        for setting in fields(Settings)
        if setting.name != "seed"
    )
)
@advice_options(type=_ValueListType(options.FRACTION), multiple=True)
@study_options(seeds=10)
def sweep_command(
    source: ModelSource,
    parameters: Assignments,
    advice_files: list[Path],
    seeds: int,
    seed: int,
    jobs: int | None,
    csv: Path | None,
    scheduler: str | None,
    output: Path | None,
    as_json: bool,
    **setting_lists: tuple[list[Any], ...],
) -> None:
    """Train for every combination of settings, parameters and seeds.

    Separate values with commas, as in `--alpha 0.1,0.5,default`. Each trial is saved when it
    finishes, so an interrupted sweep resumes when it is run again.
    """

    build, plant = compile_plant(source)
    advice = load_advice(build, advice_files, bool(setting_lists["uncertainty"]))
    settings = {name: list(chain(*lists)) for name, lists in setting_lists.items() if lists}
    values: dict[str, list[Any]] = {}
    for name, texts in parameters:
        values.setdefault(name, []).extend(
            options.parse_assignments([(name, text)], plant.metadata.parameters)[name]
            for text in split_values([texts])
        )
    with create_runner(plant, output, csv, jobs, scheduler) as runner:
        result = studies.sweep(plant, settings, values, range(seed, seed + seeds), runner, advice)
    for warning in result.warnings:
        print_diagnostic("warning", warning)
    print_study(result, csv, runner, as_json)
    if failures := list(result.format_failures()):
        for failure in failures:
            print_diagnostic("error", failure)
        raise click.exceptions.Exit(1)
