"""The knowledge base: states and their answers, for each version of a model.

The column `context` is a state as a JSON list of its slots, as in a policy file: a Real is the
index of its bin, and the action mask then follows. A version has the names of those numbers.
"""

import json
from collections.abc import Iterator
from dataclasses import asdict
from itertools import chain, repeat

import numpy as np

from ..core.metadata import MdpMetadata
from ..core.state import State
from ..core.variables import Domain
from ..decisions.verdicts import NO_ACTION, Verdict
from ..policies.matching import QValues, StoredTable, unpack_keys
from ..policies.provenance import Provenance
from ..state_space.state_table import StateTable, create_key_layout, pack_state
from ..storage.arrays import IntArray
from ..storage.database import Database, compute_checksum
from .results import AnswerTable, LearningResult, StateAnswer


class KnowledgeBase(Database):
    """The SQLite file of a controller's answers."""

    KIND, APPLICATION_ID, FORMAT = "knowledge base", b"URKB", 2
    TABLES = (
        """CREATE TABLE versions (
    id INTEGER PRIMARY KEY,
    made_for TEXT NOT NULL UNIQUE, -- a hash of the model and its parameters
    names TEXT NOT NULL,           -- JSON: model, binned, variables, actions
    checksum INTEGER NOT NULL)""",
        """CREATE TABLE contexts (
    version INTEGER NOT NULL REFERENCES versions,
    context TEXT NOT NULL,
    action TEXT,                   -- NULL: the plant is stopped
    q_values TEXT NOT NULL,        -- JSON: number, value and tries of each action in turn
    checksum INTEGER NOT NULL,     -- the verdict is added to it
    verdict INTEGER NOT NULL,      -- a Verdict, or 0 for an answer that was only simulated
    UNIQUE (version, context))""",
    )
    MIGRATIONS = frozendict({1: "ALTER TABLE contexts ADD verdict INTEGER NOT NULL DEFAULT 0"})
    CORRUPT_ROWS_QUERY = """
    SELECT 1 FROM versions WHERE checksum IS NOT checksum(made_for, names) UNION ALL
    SELECT 1 FROM contexts LEFT JOIN versions ON id = version
    WHERE contexts.checksum IS NOT checksum(made_for, context, action, q_values) + verdict"""


class KnowledgeVersion:
    """The answers in `database` for the model version whose hash is `version_hash`."""

    def __init__(self, database: KnowledgeBase, metadata: MdpMetadata, version_hash: str) -> None:
        self._database, self._metadata, self._version_hash = database, metadata, version_hash
        domains = [variable.domain for variable in metadata.variables]
        can_bin = all(
            domain.bins and None not in (domain.low, domain.high)
            for domain in domains
            if domain.kind == "real"
        )
        self.layout = create_key_layout(metadata, can_bin)
        self._table = StateTable(self.layout)

    def find_answer(self, state: State) -> StateAnswer | None:
        """Return the stored answer for the evaluated `state`, if there is one."""
        pack_state(state, self._table)
        key, fields = self._table.key, self.layout.fields.values()
        slots = [(key[field.word] >> field.shift & field.mask) + field.low for field in fields]
        context = _format_context(slots + list(state.mask) * self.layout.is_binned)
        with self._database.translate_errors():
            rows = self._database.connection.execute(
                "SELECT action, q_values, contexts.checksum, verdict FROM contexts "
                "JOIN versions ON id = version WHERE made_for = ? AND context = ?",
                (self._version_hash, context),
            ).fetchall()
        if not rows:
            return None
        [(action, q_values, checksum, verdict)] = rows
        if checksum != compute_checksum(self._version_hash, context, action, q_values) + verdict:
            raise self._database.create_corruption_error()
        return StateAnswer(action, Verdict(verdict) if verdict else None)

    def store_result(self, result: LearningResult) -> None:
        """Store all answers of `result` in one transaction."""
        rows: list[tuple[str, str | None, str]] = []
        if result.stopped_keys is not None:
            rows += (
                (context, None, "[]") for context in self._format_contexts(result.stopped_keys)
            )
        rows += self._build_rows(result.answers) if result.answers else ()
        if not rows:
            return
        metadata = self._metadata
        names = {
            "model": metadata.name,
            "binned": self.layout.is_binned,
            "variables": {
                variable.name: asdict(variable.domain) for variable in metadata.variables
            },
            "actions": metadata.actions,
        }
        version = self._version_hash, json.dumps(names)
        checked_rows = [
            (*row, compute_checksum(self._version_hash, *row) + verdict, verdict)
            for row, verdict in zip(rows, chain(result.verdicts, repeat(0)), strict=False)
        ]
        with self._database.translate_errors(), self._database.write_transaction():
            connection = self._database.connection
            connection.execute(
                "INSERT OR IGNORE INTO versions VALUES (NULL, ?, ?, ?)",
                (*version, compute_checksum(*version)),
            )
            [[version_id]] = connection.execute(
                "SELECT id FROM versions WHERE made_for = ?", (self._version_hash,)
            )
            connection.executemany(
                "INSERT OR REPLACE INTO contexts VALUES (?, ?, ?, ?, ?, ?)",
                ((version_id, *row) for row in checked_rows),
            )

    def load_table(self, max_states: int) -> StoredTable | None:
        """Return the `max_states` newest answers for this version, or None if it has none."""
        return self._read_table(self._version_hash, max_states)

    def load_earlier_table(self, max_states: int) -> StoredTable | None:
        """Return the answers of the newest other version that shares the most variables."""
        variable_names = {variable.name for variable in self._metadata.variables}
        with self._database.translate_errors():
            versions = self._database.connection.execute(
                "SELECT made_for, names, id FROM versions WHERE made_for != ?",
                (self._version_hash,),
            ).fetchall()
            ranks = [
                (len(variable_names & json.loads(names)["variables"].keys()), version_id, digest)
                for digest, names, version_id in versions
            ]
        shared_count, _, version_hash = max(ranks, default=(0, 0, ""))
        return self._read_table(version_hash, max_states) if shared_count else None

    def _format_contexts(self, keys: IntArray) -> list[str]:
        if not len(keys):
            return []
        states, masks = unpack_keys(self.layout, keys, len(self._metadata.actions))
        return [*map(_format_context, np.concatenate([states, masks], dtype=np.int64).T.tolist())]

    def _build_rows(self, answers: AnswerTable) -> Iterator[tuple[str, str, str]]:
        q_values, names = answers.q_values, [*self._metadata.actions, NO_ACTION]
        if not len(q_values.counts):
            return
        columns = q_values.actions.tolist(), q_values.values.tolist(), q_values.tries.tolist()
        entries = [f"{action},{q:.8g},{tries}" for action, q, tries in zip(*columns, strict=True)]
        offsets, greedy_actions = q_values.offsets.tolist(), q_values.find_greedy()[0].tolist()
        for row, context in enumerate(self._format_contexts(answers.keys)):
            # Where `noAction` is not an action of the model, waiting has no Q-value to learn from.
            is_action = greedy_actions[row] < len(self._metadata.actions)
            text = ",".join(entries[offsets[row] : offsets[row + 1]]) if is_action else ""
            yield context, names[greedy_actions[row]], f"[{text}]"

    def _read_table(self, version_hash: str, max_states: int) -> StoredTable | None:
        with self._database.translate_errors():
            rows = self._database.connection.execute(
                "SELECT context, q_values FROM contexts JOIN versions ON id = version "
                "WHERE made_for = ? AND q_values != '[]' ORDER BY contexts.rowid DESC LIMIT ?",
                (version_hash, max_states),
            ).fetchall()
            if not rows:
                return None
            [[names_json]] = self._database.connection.execute(
                "SELECT names FROM versions WHERE made_for = ?", (version_hash,)
            )
            names, (contexts, q_value_lists) = json.loads(names_json), zip(*rows, strict=True)
            table = np.array(json.loads(f"[{','.join(contexts)}]"), np.int64).T
            slot_count = len(table) - len(names["actions"]) * names["binned"]
            entries = json.loads(f"[{','.join(text[1:-1] for text in q_value_lists)}]")
            actions, values, tries = np.array(entries, float).reshape(-1, 3).T
            counts = np.array([(text.count(",") + 1) // 3 for text in q_value_lists])
            return StoredTable(
                provenance=Provenance(names["model"]),
                is_binned=names["binned"],
                variables={name: Domain(**fields) for name, fields in names["variables"].items()},
                action_names=names["actions"],
                states=table[:slot_count],
                masks=table[slot_count:].astype(bool),
                q_values=QValues(counts, actions.astype(int), values, tries.astype(int)),
            )


def _format_context(numbers: list[int]) -> str:
    return f"[{','.join(map(str, numbers))}]"
