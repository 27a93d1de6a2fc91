"""Render the export templates, and escape model text for use in comments."""

import json
import re
from functools import cache
from importlib.metadata import version
from typing import Any

import jinja2

from umlrl.codegen.packaging.escaping import replace_unprintable
from umlrl.codegen.packaging.templates import TEMPLATE_DIRECTORY, make_jinja_environment
from umlrl.exports.decision_matrix import DecisionMatrix
from umlrl.exports.interventions import Interventions
from umlrl.runtime.core.plant import Plant
from umlrl.runtime.storage.text import format_count

EXPORT_SIGNATURE = "Written by umlrl"
"""The text that identifies an export in its first line."""


def escape_comment(text: object) -> str:
    """Replace the characters that could end a comment, open a pragma, or continue the line."""
    return re.sub(r'[*?\\{}"]', "_", replace_unprintable(str(text)))


def render_template(name: str, **context: object) -> str:
    """Render the export template whose file is `name` followed by `.jinja`."""
    template = _get_environment().get_template(f"{name}.jinja")
    return template.render(context, signature=EXPORT_SIGNATURE)


@cache
def _get_environment() -> jinja2.Environment:
    """Return one environment, since compiling a template takes longer than a small export."""
    filters: dict[str, Any] = {"comment": escape_comment, "literal": repr, "counted": format_count}
    return make_jinja_environment([TEMPLATE_DIRECTORY / "exports"], filters)


def build_heading_context(matrix: DecisionMatrix) -> dict[str, Any]:
    """Return the template variables that describe the origin of an export."""
    plant, spec = matrix.plant, matrix.compilation.spec
    kind = "the optimal" if matrix.is_optimal else "a given"
    return {
        "matrix": matrix,
        "source": spec.file_name,
        "policy": f"{kind} policy of {spec.model.name}",
        "model_hash": plant.model_hash,
        "version": version("umlrl"),
        "heading_lines": build_heading_lines(plant, matrix.interventions),
    }


def build_heading_lines(plant: Plant, interventions: Interventions) -> list[str]:
    """Return the lines that identify the model and the options for which an export is valid."""
    lines = [
        f"Model hash: {plant.model_hash}",
        f"umlrl version: {version('umlrl')}",
        f"Shield: {'off' if plant.shield is None else 'on'}",
        *(
            f"It holds for {name} = {value if isinstance(value, str) else json.dumps(value)}."
            for name, value in plant.parameter_values.items()
        ),
        interventions.format_summary(),
    ]
    return [escape_comment(line) for line in lines if line]
