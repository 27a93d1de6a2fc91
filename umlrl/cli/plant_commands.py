"""Adds MODEL, and the options that need a model, to the commands in `umlrl.runtime.cli`."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from umlrl.cli.export import compile_for_export
from umlrl.cli.options import compile_plant, force_option, print_diagnostics, with_source
from umlrl.runtime.cli.group import build_plant_commands
from umlrl.runtime.cli.options import (
    FILE,
    FRACTION,
    Callback,
    Decorator,
    advanced_option,
    combine_options,
    parse_state,
)
from umlrl.runtime.storage.files import write_atomically
lazy from umlrl.advice.loader import read_advice
lazy from umlrl.advice.weights import Advice
lazy from umlrl.exports.scripts.episodes import write_trace_script
lazy from umlrl.pipeline.artifacts import Build, ModelSource


def _with_plant(callback: Callback) -> Callback:
    @with_source
    def command(source: ModelSource, **options: Any) -> None:
        _, plant = compile_plant(source, options["parameters"])
        callback(plant, **options)

    return command


def advice_options(**uncertainty_settings: Any) -> Decorator:
    """Return the options --advice and --uncertainty, the latter with `uncertainty_settings`."""
    advice_help = "An advice file. Repeat the option for each advisor."
    uncertainty_help = "The uncertainty of lines that state none.  [default: the file's, or 0.5]"
    return combine_options(
        advanced_option("--advice", "advice_files", type=FILE, multiple=True, help=advice_help),
        advanced_option("--uncertainty", help=uncertainty_help, **uncertainty_settings),
    )


def load_advice(
    build: Build, files: list[Path], has_uncertainty: bool, uncertainty: float | None = None
) -> Advice | None:
    """Read the advice `files` for the model of `build`, or return None if there are none."""
    if not files:
        if has_uncertainty:
            raise click.UsageError("--uncertainty needs --advice.")
        return None

    spec = build.get_compilation().spec
    return read_advice(spec, files, uncertainty, lambda diagnostic: print_diagnostics([diagnostic]))


def _with_advice(train: Callback) -> Callback:
    @with_source
    @advice_options(type=FRACTION)
    def command(
        source: ModelSource, advice_files: list[Path], uncertainty: float | None, **options: Any
    ) -> None:
        build, plant = compile_plant(source, options["parameters"])
        advice = load_advice(build, advice_files, uncertainty is not None, uncertainty)
        train(plant, advice=advice, **options)

    return command


def _with_soil(simulate: Callback) -> Callback:
    @with_source
    @advanced_option("--soil", type=FILE, help="Also write the episode as a script for USE.")
    @force_option
    def command(source: ModelSource, soil: Path | None, force: bool, **options: Any) -> None:
        build, plant = compile_for_export(source, options["parameters"], soil, force)
        trace, plant = simulate(plant, **options)
        if soil:
            start = parse_state(plant, options["state"])
            script = write_trace_script(build, plant, trace, soil.parent, options["seed"], start)
            write_atomically(soil, script.encode())
            click.echo(f"Wrote {soil}.", err=options["as_json"])

    return command


def _with_baselines(estimate: Callback) -> Callback:
    """Ignore the model's estimates file, and make it the default output of `estimate`."""

    @with_source
    def command(source: ModelSource, output: Path | None, **options: Any) -> None:
        _, plant = compile_plant(replace(source, loads_estimates=False), options["parameters"])
        estimate(plant, output=output or source.estimates_path, **options)

    return command


PLANT_COMMANDS = build_plant_commands(
    _with_plant, train=_with_advice, simulate=_with_soil, estimate=_with_baselines
)
