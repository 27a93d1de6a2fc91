"""Match a stored Q-table with a model, by the names of variables, values and actions."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..core.metadata import MdpMetadata
from ..core.variables import NONE, Domain, StateVariable, list_slots
from ..state_space.key_layout import BITS_PER_WORD, KeyLayout
from ..state_space.state_table import StateTable, create_key_layout
from ..storage.arrays import BoolArray, FloatArray, IntArray
from ..storage.errors import format_names
from .provenance import Provenance


@dataclass(frozen=True)
class QValues:
    """A sparse Q-table: for each state in turn, the tried actions, their values and updates."""

    counts: IntArray
    """The number of entries of each state, which is at least 1."""
    actions: IntArray
    values: FloatArray
    tries: IntArray

    @property
    def offsets(self) -> IntArray:
        """The index of each state's first entry, followed by the number of entries."""
        return np.concatenate([[0], np.cumsum(self.counts, dtype=np.int64)])

    def find_greedy(self) -> tuple[IntArray, FloatArray]:
        """Return each state's first action with the highest value, and that value."""
        offsets = self.offsets[:-1]
        values = np.maximum.reduceat(self.values, offsets)
        ties = np.flatnonzero(~(self.values < np.repeat(values, self.counts)))
        return self.actions[ties[np.searchsorted(ties, offsets)]], values

    def select_states(self, mask: BoolArray, action_map: IntArray) -> tuple[IntArray, QValues]:
        """Keep the states in `mask`, and renumber the actions.

        Args:
            mask: For each state, whether to keep it.
            action_map: For each action, its new index, or NONE to drop it.

        Returns:
            The indices of the states that still have entries, and those entries.
        """
        states, actions = np.repeat(np.arange(len(mask)), self.counts), action_map[self.actions]
        entries = np.flatnonzero(mask[states] & (actions != NONE))
        sort_keys = states[entries] * (actions.max(initial=0) + 1) + actions[entries]
        entries = entries[np.argsort(sort_keys, kind="stable")]
        indices, counts = np.unique(states[entries], return_counts=True)
        return indices, QValues(counts, actions[entries], self.values[entries], self.tries[entries])


@dataclass(frozen=True)
class StoredTable:
    """A table policy in a form that is independent of the model's slot and key layout."""

    provenance: Provenance
    is_binned: bool
    variables: dict[str, Domain]
    action_names: Sequence[str]
    states: IntArray
    """A row for each slot of each variable in turn, and a column for each state. A binned Real is
    stored as its bin index, and any other Real as its 64 bits."""
    masks: BoolArray
    """If `is_binned`, a row for each action that holds whether it was valid in each state."""
    q_values: QValues


def unpack_keys(layout: KeyLayout, keys: IntArray, action_count: int) -> tuple[IntArray, BoolArray]:
    """Return `keys` as the `states` and `masks` of a `StoredTable`."""
    rows = [narrow_integers(field.read(keys)) for field in layout.fields.values()]
    positions = (divmod(action, BITS_PER_WORD) for action in range(action_count * layout.is_binned))
    masks = [keys[:, layout.packed_word_count + word] >> bit & 1 != 0 for word, bit in positions]
    return (
        np.array(rows, None if rows else int).reshape(len(rows), len(keys)),
        np.array(masks, bool).reshape(len(masks), len(keys)),
    )


def narrow_integers(integers: IntArray) -> IntArray:
    """Convert `integers` to the smallest signed dtype that holds them."""
    largest = max(int(integers.max(initial=0)), ~int(integers.min(initial=0)))
    return integers.astype(np.min_scalar_type(~largest))


def describe_incompatibility(stored: StoredTable, metadata: MdpMetadata) -> str:
    """Return why `stored` cannot be used with the model of `metadata`, or "" if it can."""
    old, new = stored.variables, {variable.name: variable for variable in metadata.variables}
    if added := [name for name in new if name not in old]:
        return f"it had no variable {format_names(added)}"
    if dropped := [name for name in old if name not in new]:
        return f"it had the variable {format_names(dropped)}"
    if changed := [name for name in new if not _is_compatible(stored, new[name])]:
        return f"{format_names(changed)} had another type, or other bins"
    actions = set(metadata.actions)
    if dropped := [name for name in stored.action_names if name not in actions]:
        return f"it had the action {format_names(dropped)}"
    if stored.is_binned and len(stored.action_names) < len(actions):
        return "it had fewer actions"
    return ""


def translate_table(
    stored: StoredTable, metadata: MdpMetadata
) -> tuple[KeyLayout, IntArray, QValues]:
    """Return the key layout, keys and Q-values of `stored` for a compatible model.

    States with a value that the model no longer has are dropped.
    """
    layout = create_key_layout(metadata, stored.is_binned)
    action_map = _map_actions(stored, metadata)
    keys, is_in_range = _pack_keys(stored, metadata.variables, layout)
    for action, is_valid in zip(action_map.tolist(), stored.masks, strict=False):
        word, bit = divmod(action, BITS_PER_WORD)
        keys[:, layout.packed_word_count + word] |= is_valid.astype(np.int64) << bit
    rows, q_values = stored.q_values.select_states(is_in_range, action_map)
    return layout, keys[rows], q_values


def project_table(stored: StoredTable, metadata: MdpMetadata) -> tuple[StateTable, QValues]:
    """Project `stored` onto the variables and actions that it shares with a model.

    Of the states that differ only in other variables, the one with the most updates is kept.
    """
    shared = [variable for variable in metadata.variables if _is_compatible(stored, variable)]
    layout, old = KeyLayout(shared, 0, 0, stored.is_binned), stored.q_values
    keys, is_usable = _pack_keys(stored, shared, layout)
    is_usable &= bool(shared) or not metadata.variables
    update_counts = np.add.reduceat(old.tries.astype(np.int64), old.offsets[:-1])
    order = np.argsort(-update_counts, kind="stable")
    order = order[is_usable[order]]
    is_selected = np.zeros_like(is_usable)
    is_selected[order[np.unique(keys[order], axis=0, return_index=True)[1]]] = True
    rows, q_values = old.select_states(is_selected, _map_actions(stored, metadata))
    return StateTable(layout, keys[rows]), q_values


def _is_compatible(stored: StoredTable, variable: StateVariable) -> bool:
    old, new = stored.variables.get(variable.name), variable.domain
    binning = ("low", "high", "bins") if stored.is_binned and new.kind == "real" else ()
    fields = "kind", "ordered", *binning
    return bool(old) and all(getattr(old, name) == getattr(new, name) for name in fields)


def _map_actions(stored: StoredTable, metadata: MdpMetadata) -> IntArray:
    indices = {name: index for index, name in enumerate(metadata.actions)}
    return np.array([indices.get(name, NONE) for name in stored.action_names], np.int64)


def _pack_keys(
    stored: StoredTable, variables: Sequence[StateVariable], layout: KeyLayout
) -> tuple[IntArray, BoolArray]:
    """Pack `variables` of each stored state. Also return in which states all are in range."""
    count, stored_rows = stored.states.shape[1], iter(stored.states)
    keys, is_in_range = np.zeros((count, layout.word_count), np.int64), np.ones(count, bool)
    by_name = {variable.name: variable for variable in variables}
    for name, old in stored.variables.items():
        rows = [next(stored_rows).astype(np.int64) for _ in list_slots(StateVariable(name, 0, old))]
        if name not in by_name:
            continue
        for slot, row in _recode_rows(old, by_name[name], rows, is_in_range):
            field = layout.fields[slot]
            if field.bits <= BITS_PER_WORD:
                is_in_range &= (field.low <= row) & (row - field.low <= field.mask)
            field.write(keys, row)
    return keys, is_in_range


def _recode_rows(
    old: Domain, variable: StateVariable, rows: list[IntArray], is_in_range: BoolArray
) -> list[tuple[int, IntArray]]:
    """Map `rows` to the slots and codes of `variable`. Clear `is_in_range` for dropped names."""
    codes = dict(zip(variable.domain.names, variable.domain.codes, strict=True))
    if old.kind == "names":
        for name, row in zip(old.names, rows, strict=True):
            is_in_range &= (name in codes) | (row == 0)
        pairs = zip(old.names, rows, strict=True)
        return [(variable.slot + codes[name], row) for name, row in pairs if name in codes]
    [row] = rows
    if old.kind == "name":
        # NONE - 1 is outside the range of every field.
        code_map = {NONE: NONE} | {
            code: codes.get(name, NONE - 1) for name, code in zip(old.names, old.codes, strict=True)
        }
        old_codes, inverse = np.unique(row, return_inverse=True)
        new_codes = [code_map.get(code, NONE - 1) for code in old_codes.tolist()]
        row = np.array(new_codes, np.int64)[inverse]
    return [(variable.slot, row)]
