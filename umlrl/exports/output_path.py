"""Prevent an export from overwriting a file that the user wrote."""

from pathlib import Path

from umlrl.exports.rendering import EXPORT_SIGNATURE
from umlrl.pipeline.artifacts import Build
from umlrl.runtime.storage.errors import ModelError


def validate_export_path(path: Path, build: Build) -> None:
    """Raise ModelError if `path` is a source of `build`, or exists and is not an export."""
    if path.resolve() in build.files:
        raise ModelError(
            f"{path} is read with {build.source.model.name}. Choose another name, or give --force."
        )
    if path.exists():
        with path.open("rb") as file:
            if EXPORT_SIGNATURE.encode() not in file.readline(200):
                raise ModelError(f"There is already {path}. Overwrite it with --force.")
