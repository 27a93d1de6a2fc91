"""Write a package over an older one, crash-safely and without losing the user's edits."""

import json
import shutil
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from umlrl.codegen.compilation import Compilation
from umlrl.codegen.packaging.changes import describe_changes
from umlrl.codegen.packaging.formatting import format_sources
from umlrl.codegen.packaging.rendering import (
    make_package_name,
    read_runtime_sources,
    render_package,
)
from umlrl.runtime.storage.cache import compute_digest
from umlrl.runtime.storage.errors import ModelError
from umlrl.runtime.storage.files import lock_directory
from umlrl.runtime.storage.signals import defer_interrupts

MANIFEST_FILE = ".umlrl.json"
"""The hash of each generated file, which distinguishes edits from older output."""
CUSTOM_FILE = "custom.py"

_STAGING_PREFIX = ".umlrl-"
_PENDING_MANIFEST_FILE = ".umlrl.pending.json"
_METADATA_FILE = "process.json"

type _Manifest = dict[str, list[str]]
"""The hashes that each generated file may have."""


@dataclass
class GeneratedPackage:
    """The result of writing a package."""

    directory: Path
    is_new: bool
    changes: list[str]
    """The differences from the package that it replaced."""


def generate_package(
    compilation: Compilation,
    output: Path,
    standalone: bool = False,
    templates: Path | None = None,
    force: bool = False,
) -> GeneratedPackage:
    """Render `compilation`, and write it as a package. An existing `custom.py` is never replaced.

    Args:
        compilation: The compiled model.
        output: The directory in which the package's directory is created.
        standalone: Include a copy of the runtime, so that the package runs without umlrl.
        templates: A directory of templates that override or add to the built-in ones.
        force: Overwrite edited files, and write into a directory that is not a generated package.

    Raises:
        ModelError: A template fails, or writing would lose a file and `force` is false.
        OSError: The package cannot be written. An older one is then unchanged.
    """
    files = format_sources(render_package(compilation, standalone, templates))
    if standalone:
        files |= read_runtime_sources()
    directory = output / make_package_name(compilation.metadata.name)
    try:
        output.mkdir(parents=True, exist_ok=True)
        with lock_directory(output) as is_exclusive:
            if is_exclusive:
                _remove_staging_directories(directory)
            manifest = _read_manifest(directory)
            if not force:
                _check_no_edits_lost(directory, manifest, files)
            changes = describe_changes(directory, compilation.metadata, files) if manifest else []
            if (directory / CUSTOM_FILE).exists():
                del files[CUSTOM_FILE]
            _replace_files(directory, files, manifest.keys() - files.keys())
            return GeneratedPackage(directory, not manifest, changes)
    except OSError as error:
        error.filename = directory  # The path of a staging file would mean nothing to the user.
        raise


def _remove_staging_directories(directory: Path) -> None:
    """Clean up after a killed run. The caller holds the lock, so no other run is writing."""
    for parent in (directory.parent, directory):
        for staging in parent.glob(f"{_STAGING_PREFIX}????????/"):
            if {path.name for path in staging.iterdir()} <= {"package"}:
                shutil.rmtree(staging, ignore_errors=True)


def _read_manifest(directory: Path) -> _Manifest:
    try:
        hashes = dict(json.loads((directory / MANIFEST_FILE).read_bytes()))
    except FileNotFoundError, ValueError, TypeError:
        return {}
    # Stale files are deleted by these names, so none may lead out of the package.
    return {
        name: entry if isinstance(entry, list) else [entry]
        for name, entry in hashes.items()
        if directory.resolve() in (directory / name).resolve().parents
    }


def _hash_file(path: Path) -> str:
    return compute_digest(path.read_text("utf-8", "replace"))


def _check_no_edits_lost(directory: Path, manifest: _Manifest, files: Mapping[str, str]) -> None:
    if not manifest and directory.exists() and any(directory.iterdir()):
        raise ModelError(
            f"{directory} is not empty, and is not a generated package. Choose another directory "
            "with -o, or write into it with --force."
        )
    edited = []
    for name in sorted({*manifest, *files} - {CUSTOM_FILE}):
        expected = (*manifest.get(name, ()), compute_digest(files.get(name, "")))
        if (path := directory / name).exists() and _hash_file(path) not in expected:
            edited.append(str(path))
    if edited:
        raise ModelError(
            f"Generating would lose your edits to {', '.join(edited)}.\n"
            f"Move them to the model or to {CUSTOM_FILE}, or discard them with --force."
        )


def _replace_files(directory: Path, files: Mapping[str, str], stale: set[str]) -> None:
    """Stage every file first, so that a full disk or Ctrl-C leaves the old ones unchanged."""
    hashes = {name: compute_digest(files[name]) for name in sorted(files) if name != CUSTOM_FILE}
    contents = {**files, MANIFEST_FILE: json.dumps(hashes, indent=1) + "\n"}
    if is_update := directory.exists():
        pending = _build_pending_manifest(directory, hashes, stale)
        contents[_PENDING_MANIFEST_FILE] = json.dumps(pending)
    parent = directory if is_update else directory.parent
    with tempfile.TemporaryDirectory(dir=parent, prefix=_STAGING_PREFIX) as staging:
        staged = Path(staging, "package")
        for name, text in contents.items():
            (staged / name).parent.mkdir(parents=True, exist_ok=True)
            (staged / name).write_bytes(text.encode())
        with defer_interrupts():
            if is_update:
                _install_staged_files(staged, directory, set(files), stale)
            else:
                staged.rename(directory)


def _build_pending_manifest(directory: Path, hashes: dict[str, str], stale: set[str]) -> _Manifest:
    """Return a manifest that accepts the old files, the new `hashes`, and any mixture."""
    pending = {name: [new_hash] for name, new_hash in hashes.items()}
    for name in sorted({*hashes, *stale}):
        if (directory / name).is_file():
            pending.setdefault(name, []).append(_hash_file(directory / name))
    return pending


def _install_staged_files(staged: Path, directory: Path, names: set[str], stale: set[str]) -> None:
    """Replace the package in an order that is safe if the process is killed at any point."""
    (staged / _PENDING_MANIFEST_FILE).replace(directory / MANIFEST_FILE)
    # Without this file the package cannot be imported, so a mixture of two versions never runs.
    (directory / _METADATA_FILE).unlink(missing_ok=True)
    for name in sorted(names - {_METADATA_FILE}):
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (staged / name).replace(directory / name)
    for name in stale:
        (directory / name).unlink(missing_ok=True)
    # Python would run old bytecode for a file with the same size and modification second.
    for bytecode in list(directory.rglob("__pycache__")):
        shutil.rmtree(bytecode, ignore_errors=True)
    parents = {directory / parent for name in stale for parent in Path(name).parents}
    for path in sorted(parents, reverse=True):
        if path.is_dir() and not any(path.iterdir()):
            path.rmdir()
    for name in (_METADATA_FILE, MANIFEST_FILE):
        (staged / name).replace(directory / name)
