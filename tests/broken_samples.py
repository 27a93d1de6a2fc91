"""Load tables of invalid inputs with their expected diagnostics.

An entry holds the input, the start of the text that the carets mark, the message and the hint.
"""

import pytest


def load_samples(path):
    """Return the input and the expected lines of each entry in `path`, as pytest parameters."""
    entries = path.read_text("utf-8").split("\n\n")
    rows = [[line.strip() for line in entry.splitlines()] for entry in entries]
    return [pytest.param(row[0], row[1:], id=row[0][-50:]) for row in rows]


def describe_diagnostic(diagnostics):
    """Return the only one of `diagnostics` in the format of an entry's expected lines."""
    (diagnostic,) = diagnostics
    location = diagnostic.location
    marked = location.source_line[location.column - 1 :][: location.length][:24]
    return [f"at {marked}".strip(), diagnostic.message, *filter(None, [diagnostic.hint])]
