"""Trained estimates as data: one decision tree per `@Estimate` query, and their file format."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any, Self

import numpy as np

from ..storage.arrays import FloatArray
from ..storage.cache import compute_digest
from ..storage.errors import ModelError
from ..storage.files import validate_output_path, write_atomically
from .metadata import MdpMetadata
from .support.predictions import TREE_INPUT, TREE_LEFT, TREE_RIGHT, TREE_THRESHOLD
from .variables import NONE

ESTIMATES_SUFFIX = ".estimates"
PACKAGED_ESTIMATES_FILE = f"trained{ESTIMATES_SUFFIX}"

ESTIMATES_FORMAT = 2
"""Format 1 differs only in the key `made_for`, which held a hash of the generated code."""
MAX_FILE_BYTES = 1 << 28

_PARSE_ERRORS = LookupError, ValueError, TypeError, AttributeError, ArithmeticError, RecursionError


@dataclass(frozen=True)
class HoldoutScore:
    """The score of an estimate on held-out episodes. The field names are JSON keys."""

    measure: str
    """`accuracy` for a Boolean or an enumeration, and `rmse` for a number."""
    examples: int
    """The number of held-out examples."""
    value: float
    """The score of the stored tree."""
    estimator: float
    """The score of the estimator that the tree approximates."""
    constant: float
    """The score of always predicting the most common class, or the mean."""


@dataclass(frozen=True, eq=False)
class EstimateTree:
    """The decision tree of one query."""

    definition: dict[str, Any]
    """The `EstimatedQuery.definition` that it was trained for."""
    nodes: FloatArray
    """One row per node, the root first, with the columns of `support.predictions`."""
    example_count: int = 0
    score: HoldoutScore | None = None


@dataclass(frozen=True, eq=False)
class Estimates:
    """Decision trees by query name. A query with no tree returns its baseline."""

    trees: Mapping[str, EstimateTree] = field(default_factory=dict)
    model_hash: str = ""
    """The hash of the model that they were trained on, computed with its baselines."""
    source: str = "The set of estimates"
    """The name that messages use: the path, if they were loaded from a file."""
    format: int = ESTIMATES_FORMAT

    def describe_staleness(self, metadata: MdpMetadata) -> str:
        """Return why the estimates may be stale for `metadata`, or an empty string."""
        if self.model_hash in ("", metadata.model_hash):
            return ""
        if self.format == 1:
            return f"{self.source} has format 1, whose model hash cannot be compared"
        return f"{self.source} was trained on another version of the model, or another instance"

    @cached_property
    def trees_hash(self) -> str:
        """A hash of the predictions, independent of the format and origin of the file."""
        nodes = {name: tree.nodes.tolist() for name, tree in self.trees.items()}
        return compute_digest(json.dumps(nodes, sort_keys=True))

    def build_table(self, metadata: MdpMetadata) -> FloatArray:
        """Flatten the trees into the table that `predict_estimate` reads.

        Raises:
            ModelError: A tree does not match the definition of its query in `metadata`.
        """
        queries = {query.name: (index, query) for index, query in enumerate(metadata.estimates)}
        blocks = [np.full(len(queries) + 1, float(NONE))]
        for name, tree in self.trees.items():
            index, query = queries.get(name, (0, None))
            if (
                query is None
                or tree.definition != query.definition
                or tree.nodes[:, TREE_INPUT].max() >= query.input_count
            ):
                raise ModelError(
                    f"{self.source} is of another model: the definition of {name} has changed. "
                    "Run `estimate` again, or delete the file to use the baselines."
                )
            nodes = tree.nodes.copy()
            blocks[0][index] = root = sum(map(len, blocks))
            nodes[:, TREE_LEFT:] = root + nodes.shape[1] * nodes[:, TREE_LEFT:]
            blocks.append(nodes.ravel())
        return np.concatenate(blocks)

    @cached_property
    def text(self) -> str:
        """The JSON text of the file."""
        entries = {"format": self.format, "checksum": self._checksum, **self._entries}
        return json.dumps(entries, separators=(",", ":")) + "\n"

    @cached_property
    def _entries(self) -> dict[str, Any]:
        trees = {
            name: {"definition": tree.definition, "nodes": tree.nodes.tolist()}
            for name, tree in self.trees.items()
        }
        return {"made_for": self.model_hash, "estimates": trees}

    @property
    def _checksum(self) -> str:
        """A hash of the parsed content, since a formatter or git may rewrite the text."""
        return compute_digest(json.dumps(self._entries, sort_keys=True))

    def save(self, file: str | PathLike[str]) -> None:
        """Write the estimates to `file` atomically, as JSON.

        Raises:
            ModelError: `file` does not end in `.estimates`, or is not writable.
        """
        validate_estimates_path(Path(file))
        write_atomically(Path(file), self.text.encode())

    @classmethod
    def load(cls, file: str | PathLike[str]) -> Self:
        """Read the estimates in `file`.

        Raises:
            ModelError: `file` is unreadable, too large, damaged, or has a newer format.
        """
        path = Path(file)
        try:
            if path.stat().st_size > MAX_FILE_BYTES:
                raise ModelError(f"{path} exceeds {MAX_FILE_BYTES >> 20} MiB, the size limit.")
            entries = json.loads(path.read_bytes())
            if entries["format"] not in range(1, ESTIMATES_FORMAT + 1):
                raise ModelError(
                    f"{path} has format {entries['format']}, and this version of umlrl reads "
                    f"formats up to {ESTIMATES_FORMAT}. Run `estimate` again."
                )
            trees = {
                name: EstimateTree(entry["definition"], _parse_nodes(entry["nodes"]))
                for name, entry in entries["estimates"].items()
            }
            estimates = cls(trees, entries.get("made_for", ""), str(path), entries["format"])
            # A file that another program wrote may omit both `checksum` and `made_for`.
            if len(entries) > 2 and entries["checksum"] != estimates._checksum:
                raise ValueError("checksum mismatch")
        except OSError as error:
            raise ModelError(f"{path} can't be read: {error.strerror}.") from None
        except _PARSE_ERRORS:
            raise ModelError(
                f"{path} holds no estimates, or is damaged. Restore it, or run `estimate` again."
            ) from None
        return estimates


def _parse_nodes(rows: object) -> FloatArray:
    """Convert `rows` to a tree in which every path ends, since compiled code checks no index."""
    nodes = np.array(rows, float)
    if nodes.shape[1:] != (TREE_RIGHT + 1,) or not np.isfinite(nodes).all():
        raise ValueError("expected four finite numbers per node")
    (splits,) = np.nonzero(nodes[:, TREE_INPUT] != NONE)
    children, indices = nodes[splits, TREE_LEFT:], np.delete(nodes, TREE_THRESHOLD, axis=1)
    is_forward = (children > splits[:, None]) & (children < len(nodes))
    if not is_forward.all() or (indices % 1).any() or nodes[:, TREE_INPUT].min() < NONE:
        raise ValueError("invalid index of an input or a child")
    return nodes


def validate_estimates_path(path: Path) -> None:
    """Raise ModelError if `path` is not writable or does not end in `.estimates`."""
    if path.suffix != ESTIMATES_SUFFIX:
        raise ModelError(f"Cannot save estimates as {path}: expected a {ESTIMATES_SUFFIX} file.")
    validate_output_path(path)
