"""Load the LALR tables that `table_generator` has written to tables.json."""

import json
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import NamedTuple

TABLES_PATH = Path(__file__).with_suffix(".json")


class GrammarRule(NamedTuple):
    """Describe how to reduce by one production of the grammar."""

    name: str
    length: int
    kind: str | None
    """The kind of node that it builds, or None if its children are spliced into its parent."""
    child_indices: list[int | None]
    """The indices of the symbols that become children, with None for an absent optional part."""
    collapses: bool
    """Whether a single child replaces the node."""


@dataclass(frozen=True)
class ParseTables:
    """Hold the LALR tables for all start symbols."""

    actions: list[dict[str, int]]
    """For each state and symbol, the state to shift to, or `~n` to reduce by rule n."""
    rules: list[GrammarRule]
    starts: dict[str, tuple[int, int]]
    """The start state and the accept state of each start symbol."""
    literals: frozenset[str]


@cache
def load_parse_tables() -> ParseTables:
    """Read the tables on the first call, and return the cached result afterwards."""
    data = json.loads(TABLES_PATH.read_bytes())
    # In the file, a state lists each action once, with the index of its group of symbols.
    groups = [symbols.split() for symbols in data["symbols"]]
    return ParseTables(
        [
            {name: action for group, action in row for name in groups[group]}
            for row in data["actions"]
        ],
        [GrammarRule(*rule) for rule in data["rules"]],
        {name: (first, last) for name, first, last in data["starts"]},
        frozenset(data["literals"]),
    )
