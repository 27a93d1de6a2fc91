"""Rebuild a model whenever one of its files changes."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

import watchfiles

from umlrl.pipeline.artifacts import Build, ModelSource
from umlrl.pipeline.build import build_model

type _Stamps = dict[Path, tuple[int, int] | None]
"""The modification time and the size of each file, or None if it does not exist."""


def rebuild_on_change(
    source: ModelSource, templates: Path | None, on_build: Callable[[Build], None]
) -> None:
    """Call `on_build` now, and after each change to `source` or `templates`, until Ctrl-C."""
    files = Build(source).files
    with suppress(KeyboardInterrupt):
        while True:
            # The stamps are read before the build, so that a save during it is not missed.
            before = _read_stamps(files, templates)
            build = build_model(source)
            files = build.files
            after = _read_stamps(files, templates)
            stamps = {path: before.get(path, stamp) for path, stamp in after.items()}
            on_build(build)
            # Editors save by renaming a new file over the old one, so directories are watched.
            directories = {path.parent for path in stamps if path.parent.is_dir()} or {Path()}
            for _ in watchfiles.watch(
                *directories, recursive=False, rust_timeout=1000, yield_on_timeout=True
            ):
                if _read_stamps(files, templates) != stamps:
                    break


def _read_stamps(files: Iterable[Path], templates: Path | None) -> _Stamps:
    stamps: _Stamps = {}
    for path in (*files, *(templates.rglob("*.jinja") if templates else ())):
        stamps[path] = None
        with suppress(OSError):
            status = path.stat()
            stamps[path] = status.st_mtime_ns, status.st_size
    return stamps
