"""Read source files, and locate the instance script of a model."""

from pathlib import Path

from umlrl.ir.diagnostics import Diagnostics, SourceLocation
from umlrl.ir.model.text import Text

MAX_FILE_BYTES = 20 * 2**20


def read_text(
    path: Path, diagnostics: Diagnostics, reference: SourceLocation | None = None
) -> Text | None:
    """Read a UTF-8 file.

    Undecodable bytes are replaced. The lexer accepts the replacement only in comments.

    Args:
        path: The file to read.
        diagnostics: Receives an error if the file is unreadable or too large.
        reference: The location that refers to the file, where such an error is reported.

    Returns:
        The content, or None after an error.
    """
    location, subject = (
        (reference, path.name) if reference else (SourceLocation(str(path)), "this file")
    )
    try:
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            text = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        diagnostics.add_error(location, f"{subject} can't be read: {error.strerror}")
        return None
    if len(text) > MAX_FILE_BYTES:
        diagnostics.add_error(location, f"{subject} is larger than {MAX_FILE_BYTES >> 20} MB")
        return None
    return Text(text, SourceLocation(str(path), 1, 1))


def get_script_paths(model_path: Path) -> list[Path]:
    """Return the paths at which an instance script for `model_path` is looked up, in order."""
    return [model_path.with_suffix(".soil"), model_path.with_suffix(".cmd")]
