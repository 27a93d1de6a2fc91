"""Ruff formats generated code, and locates a syntax error in it."""

import pytest

from umlrl import ModelError
from umlrl.codegen.packaging.formatting import format_sources


def test_only_python_sources_are_formatted():
    files = {"env.py": "import math\nx=1\n", "notes.txt": "x=1"}
    assert format_sources(files)["env.py"].strip() == "x = 1"
    assert format_sources(files)["notes.txt"] == "x=1"


def test_syntax_error_names_file_and_line():
    with pytest.raises(ModelError, match=r"env\.py:2:"):
        format_sources({"env.py": "x = 1\ndef ("})
