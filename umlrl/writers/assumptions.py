"""Write assumptions as tables of a marks file, which confirms them."""

from collections.abc import Mapping, Sequence
from itertools import groupby
from typing import Any

import tomlkit

from umlrl.ir.diagnostics import Assumption
from umlrl.runtime.core.assumptions import ASSUMPTION_DESCRIPTIONS, AssumptionKind


def add_assumptions(marks_text: str, assumptions: Sequence[Assumption]) -> str:
    """Return `marks_text` with the tables of `assumptions`; its own tables and comments stay."""
    document = tomlkit.parse(marks_text)
    new_tables: dict[str, dict[str, Any]] = {}
    origins: dict[str, list[Assumption]] = {}
    for assumption in sorted(assumptions, key=lambda entry: list(AssumptionKind).index(entry.kind)):
        tables = assumption.tables or {assumption.element: {"assume": str(assumption.kind)}}
        for name, content in tables.items():
            _merge_table(
                document[name] if name in document else new_tables.setdefault(name, {}), content
            )
            origins.setdefault(name, []).append(assumption)
    blocks = [tomlkit.dumps(document).rstrip("\r\n")]
    for kind, names in groupby(new_tables, lambda name: origins[name][0].kind):
        blocks.append(f"# --- Assumed: {ASSUMPTION_DESCRIPTIONS[kind]}.")
        for name in names:
            comments = "".join(map(_format_comment, origins[name]))
            blocks.append(comments + tomlkit.dumps({name: new_tables[name]}).rstrip())
    return "\n\n".join(filter(None, blocks)) + "\n"


def _merge_table(table: Any, content: Mapping[str, Any]) -> None:
    for key, value in content.items():
        if isinstance(value, Mapping):
            if not isinstance(table.get(key), Mapping):
                table[key] = tomlkit.inline_table()
            table[key].update(value)
        elif key == "assume" and key in table:
            previous = table[key]
            table[key] = [*([previous] if isinstance(previous, str) else previous), value]
        else:
            table[key] = value


def _format_comment(assumption: Assumption) -> str:
    text = " ".join(f"{assumption.location.short_form}: {assumption.message}".split())
    # TOML forbids control characters in a comment.
    return f"# {''.join(char if char.isprintable() else '?' for char in text)}\n"
