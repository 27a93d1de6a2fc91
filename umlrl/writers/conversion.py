"""Convert a model to USE text or to Eclipse UML2 XMI."""

import tempfile
from pathlib import Path

from umlrl.frontend.readers.loader import list_companion_files, read_model
from umlrl.interpreter.graph import ObjectGraph
from umlrl.ir.diagnostics import Diagnostics, SourceLocation
from umlrl.ir.model.metamodel import Model
from umlrl.writers.objects import warn_about_lost_states, write_soil
from umlrl.writers.use import write_use
from umlrl.writers.xmi import write_xmi


def convert_model(
    model: Model, graph: ObjectGraph | None, target: Path, diagnostics: Diagnostics
) -> dict[Path, str]:
    """Render a model and its objects in the format that the suffix of `target` selects.

    Args:
        model: A type-checked model.
        graph: The objects to include, if any.
        target: The output path, which ends in `.use`, `.xmi` or `.uml`. Nothing is written.
        diagnostics: Receives a warning for each construct that the format cannot represent, and
            an error if the suffix is unknown.

    Returns:
        The content of each output file by path, which is empty after an error.
    """
    suffix = target.suffix.lower()
    if suffix == ".use":
        files = {target: write_use(model, diagnostics)}
        _warn_about_invalid_use(files[target], target, diagnostics)
        if graph is not None:
            files[target.with_suffix(".soil")] = write_soil(graph)
    elif suffix in (".xmi", ".uml"):
        files = {target: write_xmi(model, diagnostics, graph)}
    else:
        message = f"the name `{target.name}` has no supported suffix"
        diagnostics.add_error(
            SourceLocation(str(target)), message, "Use the suffix .use, .xmi or .uml."
        )
        return {}
    if graph is not None:
        warn_about_lost_states(graph, diagnostics)
    for path in list_companion_files(target):
        if path not in files and path.is_file():
            message = f"this file will be applied to {target.name}, which already includes it"
            diagnostics.add_warning(
                SourceLocation(str(path)), message, "Use another name or directory."
            )
    return files


def _warn_about_invalid_use(text: str, target: Path, diagnostics: Diagnostics) -> None:
    """Read `text` back, since USE forbids some of what UML allows, such as hiding a role."""
    read_diagnostics = Diagnostics()
    with tempfile.TemporaryDirectory() as directory:
        (copy := Path(directory) / target.name).write_text(text, encoding="utf-8")
        read_model(copy, read_diagnostics)
    for error in read_diagnostics.errors:
        message = f"USE doesn't allow this, so the file needs an edit: {error.message}"
        diagnostics.add_warning(
            SourceLocation(str(target), error.location.line), message, error.hint
        )
