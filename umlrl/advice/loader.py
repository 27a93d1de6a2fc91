"""Reads, binds and compiles advice files."""

import warnings
from collections.abc import Callable, Iterable
from os import PathLike
from pathlib import Path

from umlrl.advice.binding import AdviceBinder
from umlrl.advice.parser import read_advisor
from umlrl.advice.probes import Probes
from umlrl.advice.weights import Advice
from umlrl.analysis.spec import MdpSpec
from umlrl.ir.diagnostics import Diagnostic, Diagnostics, SourceLocation
from umlrl.pipeline.passes import catch_compile_errors
from umlrl.runtime.storage.errors import ModelError

type Files = str | PathLike[str] | Iterable[str | PathLike[str]]


def _warn(diagnostic: Diagnostic) -> None:
    warnings.warn(str(diagnostic), stacklevel=2)


def read_advice(
    spec: MdpSpec,
    files: Files,
    uncertainty: float | None = None,
    warn: Callable[[Diagnostic], None] = _warn,
) -> Advice:
    """Read and compile one advice file for each advisor.

    Args:
        spec: The analyzed model that the advice is about.
        uncertainty: Overrides the uncertainty that each file states for all of its lines.
        warn: Is called with each warning, also those that only arise during training.

    Raises:
        InvalidModel: A line is malformed or does not fit the model.
    """
    diagnostics = Diagnostics()
    binder = AdviceBinder(spec, diagnostics)
    paths = [Path(file) for file in ([files] if isinstance(files, str | PathLike) else files)]
    if not paths:
        raise ModelError("Advice needs at least one file.")
    rules = [rule for path in paths for rule in binder.bind_rules(read_advisor(path, diagnostics))]
    diagnostics.raise_errors()
    with catch_compile_errors(SourceLocation(str(paths[0])), diagnostics):
        probes = Probes(spec, binder.probes)
    diagnostics.raise_errors()
    for diagnostic in diagnostics:
        warn(diagnostic)
    return Advice(rules, probes, len(spec.action_names), uncertainty, warn)
