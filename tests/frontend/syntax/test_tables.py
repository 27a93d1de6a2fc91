"""Test that the committed LALR tables are current."""

import json

from umlrl.frontend.syntax.table_generator import compute_grammar_digest, generate_tables
from umlrl.frontend.syntax.tables import TABLES_PATH


def test_committed_tables_match_grammar():
    committed, generated = json.loads(TABLES_PATH.read_bytes()), json.loads(generate_tables())
    assert committed["grammar"] == [compute_grammar_digest()], (
        "run python -m umlrl.frontend.syntax.table_generator"
    )
    # The other sections contain names that Lark generates, which may differ between its versions.
    assert committed["literals"] == generated["literals"]
    assert len(committed["actions"]) == len(generated["actions"])
