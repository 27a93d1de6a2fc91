"""Format generated code with Ruff, which also removes unused imports and sorts the others."""

import subprocess
from collections.abc import Sequence

from ruff import find_ruff_bin

from umlrl.runtime.storage.errors import ModelError

LINE_LENGTH = 88
"""Ruff's default, which most users' projects keep."""

_RUFF_OPTIONS = (
    "--isolated",
    "--no-cache",
    f"--line-length={LINE_LENGTH}",
    "--target-version=py315",
)
"""With `--isolated`, the configuration of the surrounding project has no effect."""
_FIX_IMPORTS_COMMAND = (
    *("check", "--select=F401,I", "--fix-only"),
    "--config=src=[]",
    "--config=lint.isort.known-first-party=['umlrl']",
    "--config=lint.isort.split-on-trailing-comma=false",
)


def format_sources(files: dict[str, str]) -> dict[str, str]:
    """Return `files` with each Python source formatted; raise `ModelError` for a syntax error."""
    return {
        name: _run_ruff(["format"], name, _run_ruff(_FIX_IMPORTS_COMMAND, name, text))
        if name.endswith(".py")
        else text
        for name, text in files.items()
    }


def _run_ruff(command: Sequence[str], name: str, source: str) -> str:
    """Pass `source` through a pipe, so that a killed process leaves no temporary file."""
    arguments = [find_ruff_bin(), *command, *_RUFF_OPTIONS, f"--stdin-filename={name}"]
    process = subprocess.run(arguments, input=source.encode(), capture_output=True, check=False)
    if process.returncode:
        details = process.stderr.decode(errors="replace").strip()
        raise ModelError(f"a template rendered invalid Python:\n{details}")
    return process.stdout.decode()
