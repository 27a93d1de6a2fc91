"""Generate tables.json from the grammar: run `python -m umlrl.frontend.syntax.table_generator`.

Lark takes half a second to build the tables, so they are committed instead of built at start-up.
"""

import json
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from lark import Lark
from lark.parsers.lalr_analysis import Shift

from umlrl.frontend.syntax.tables import TABLES_PATH, GrammarRule
from umlrl.ir.model.graphs import find_reachable
from umlrl.runtime.storage.cache import compute_digest

_GRAMMAR_PATH = Path(__file__).with_name("grammar.lark")
_START_SYMBOLS = (
    "expression",
    "expressions",
    "type",
    "statements",
    "command",
    "ocl_file",
    "use_file",
)


def compute_grammar_digest() -> str:
    """Return the digest of grammar.lark, which identifies the version of the tables."""
    return compute_digest(_GRAMMAR_PATH.read_text("utf-8"))


def generate_tables() -> str:
    """Return the content of tables.json, with one line for each rule and state."""
    lark = Lark(
        _GRAMMAR_PATH.read_text("utf-8"), parser="lalr", lexer="basic", start=list(_START_SYMBOLS)
    )
    table = lark.parser.parser._parse_table
    literals = {terminal.name: f'"{terminal.pattern.value}"' for terminal in lark.terminals}
    rules = {rule: number for number, rule in enumerate(lark.rules)}
    rows = {state: sorted(row.items()) for state, row in table.states.items()}
    # Lark numbers the states differently in each run.
    start_states = [table.start_states[name] for name in _START_SYMBOLS]
    order = find_reachable(
        start_states,
        lambda state: [target for _, (action, target) in rows[state] if action is Shift],
    )
    states = {state: number for number, state in enumerate(order)}
    groups: dict[str, int] = {}

    def group_actions(state: int) -> list[tuple[int, int]]:
        symbols = defaultdict(list)
        for symbol, (action, target) in rows[state]:
            number = states[target] if action is Shift else ~rules[target]
            symbols[number].append(literals.get(symbol, symbol))
        return [
            (groups.setdefault(" ".join(row), len(groups)), key) for key, row in symbols.items()
        ]

    sections: dict[str, Sequence[object]] = {
        "grammar": [compute_grammar_digest()],
        "starts": [
            (key, states[table.start_states[key]], states[table.end_states[key]])
            for key in _START_SYMBOLS
        ],
        "literals": sorted(literals.values()),
        "rules": [_convert_rule(rule) for rule in lark.rules],
        "actions": [group_actions(state) for state in order],
        "symbols": list(groups),
    }
    return "{\n" + ",\n".join(_format_section(*section) for section in sections.items()) + "\n}\n"


def _format_section(name: str, items: Sequence[object]) -> str:
    lines = ",\n".join(json.dumps(item, separators=(",", ":")) for item in items)
    return f'"{name}": [\n{lines}\n]'


def _convert_rule(rule: Any) -> GrammarRule:
    """Convert a Lark rule, applying Lark's conventions for `_rule`, `?rule` and `!rule`."""
    name, options = str(rule.origin.name), rule.options
    symbols = iter(enumerate(rule.expansion))
    child_indices: list[int | None] = []
    for is_absent in options.empty_indices or [False] * len(rule.expansion):
        if is_absent:
            child_indices.append(None)
            continue
        index, symbol = next(symbols)
        if options.keep_all_tokens or not (symbol.is_term and symbol.filter_out):
            child_indices.append(index)
    kind = None if name.startswith("_") else str(rule.alias or name)
    return GrammarRule(
        name, len(rule.expansion), kind, child_indices, options.expand1 and not rule.alias
    )


if __name__ == "__main__":
    TABLES_PATH.write_text(generate_tables(), encoding="utf-8")
