"""Read and write a table policy.

Its file is an archive whose header has the fields of `Provenance` and `StoredTable`. Its
arrays are `states`, `masks`, and the four arrays of `QValues`.
"""

import json
from dataclasses import asdict
from pathlib import Path

import numpy as np

from ..core.plant import Plant
from ..core.variables import Domain, StateVariable, list_slots
from ..storage.archives import ArchiveFormat, ArchiveHeader
from ..storage.cache import compute_digest
from ..storage.errors import ModelError
from .matching import QValues, StoredTable, narrow_integers
from .provenance import Provenance

POLICY_ARCHIVE = ArchiveFormat("a policy file", ".policy", format=2, required_key="parameters")


def hash_plant(plant: Plant) -> str:
    """Hash the model of `plant` with the values of all its parameters, set or default."""
    return compute_digest(plant.model_hash, json.dumps(plant.parameter_values))


def write_table(path: Path, stored: StoredTable) -> None:
    """Write `stored` to `path` atomically."""
    header = {
        **asdict(stored.provenance),
        "binned": stored.is_binned,
        "variables": {name: asdict(domain) for name, domain in stored.variables.items()},
        "actions": stored.action_names,
    }
    arrays = {
        "states": stored.states,
        "masks": stored.masks,
        "counts": narrow_integers(stored.q_values.counts),
        "actions": narrow_integers(stored.q_values.actions),
        "values": stored.q_values.values,
        "tries": narrow_integers(stored.q_values.tries),
    }
    POLICY_ARCHIVE.write(path, header, arrays)


def read_table(path: Path) -> StoredTable:
    """Read the table in `path`. Raise ModelError if the file is damaged or holds a network."""
    if is_network_file(path):
        raise ModelError(f"{path} holds a deep agent's network, and a table is needed here.")
    return POLICY_ARCHIVE.read(path, _parse_table)


def read_provenance(path: Path) -> Provenance:
    """Read the provenance of the table or network in `path`, without its arrays."""
    return POLICY_ARCHIVE.read_header(path, Provenance.from_header)


def is_network_file(path: Path) -> bool:
    """Return whether the policy file `path` holds a network and not a table."""
    return POLICY_ARCHIVE.read_header(path, lambda header: "agent" in header)


def _parse_table(header: ArchiveHeader, arrays: dict[str, np.ndarray]) -> StoredTable:
    """Validate every shape and index, since compiled code has no bounds checks."""
    variables = {name: Domain(**entries) for name, entries in header["variables"].items()}
    names, is_binned = [str(name) for name in header["actions"]], bool(header["binned"])
    states, masks, values = arrays["states"], arrays["masks"], arrays["values"].astype(float)
    counts, actions, tries = (
        arrays[name].astype(np.int64, casting="safe") for name in ("counts", "actions", "tries")
    )
    slot_count = sum(len(list_slots(StateVariable("", 0, domain))) for domain in variables.values())
    if not (
        all(len(domain.names) == len(domain.codes) for domain in variables.values())
        and (states.dtype.kind, states.shape) == ("i", (slot_count, *counts.shape))
        and (masks.dtype.kind, masks.shape) == ("b", (len(names) * is_binned, len(counts)))
        and actions.shape == values.shape == tries.shape == (counts.sum(),)
        and ((counts > 0) & (counts <= len(names))).all()
        and ((actions >= 0) & (actions < len(names))).all()
    ):
        raise ValueError("the arrays do not match the header")
    q_values = QValues(counts, actions, values, tries)
    provenance = Provenance.from_header(header)
    return StoredTable(provenance, is_binned, variables, names, states, masks, q_values)
