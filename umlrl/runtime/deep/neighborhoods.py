"""Find the inputs in each object's neighborhood of the object graph, and its actions."""

import re
from collections import Counter, defaultdict
from collections.abc import Container, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ..core.metadata import MdpMetadata
from ..core.variables import NONE
from ..envs.observation import ObservationEncoder
from ..storage.arrays import IntArray

MAX_NEIGHBORS, MAX_FEATURES = 12, 48
"""The size of a neighborhood. More distant inputs reach an object through the global layers."""

type RolePath = tuple[tuple[str, int], ...]
"""The roles that lead from one object to another, each with an index into the role's objects."""

_IDENTIFIER = re.compile(r"[^.(), ]+")


class NeighborhoodLayout(NamedTuple):
    """The fields of `ObjectLayers` that come from the model, and are not learned."""

    columns: IntArray
    score_indices: IntArray


def build_neighborhood_layout(metadata: MdpMetadata) -> NeighborhoodLayout | None:
    """Lay out the objects that share action kinds and features, or return None if none do."""
    features = _group_inputs(ObservationEncoder(metadata).names)
    actions = [_split_action(name, features) for name in metadata.actions]
    counts = Counter(kind for kind, name in actions if name)
    kinds = _assign_indices([kind for kind, count in counts.items() if count > 1])
    objects = _assign_indices([name for kind, name in actions if kind in kinds])

    inputs: dict[tuple[RolePath, str], dict[int, int]] = defaultdict(dict)
    for name, index in objects.items():
        for path, neighbor in _find_neighbors(name, metadata.links):
            for feature, column in features.get(neighbor, {}).items():
                inputs[path, feature][index] = column
    shared = sorted((key for key in inputs if len(inputs[key]) > 1), key=lambda key: len(key[0]))
    if not shared:
        return None
    columns = [
        [inputs[key].get(i, NONE) for i in objects.values()] for key in shared[:MAX_FEATURES]
    ]
    score_indices = [
        kinds[kind] * len(objects) + objects[name] if kind in kinds else NONE
        for kind, name in actions
    ]
    return NeighborhoodLayout(np.array(columns, np.int64), np.array(score_indices, np.int64))


def _group_inputs(names: Sequence[str]) -> dict[str, dict[str, int]]:
    """Return each object's columns by feature. A link such as `crew.job=s3` belongs to both."""
    features: dict[str, dict[str, int]] = defaultdict(dict)
    for column, name in enumerate(names):
        owner, _, feature = name.partition(".")
        features[owner][feature] = column
    for column, name in enumerate(names):
        variable, _, value = name.partition("=")
        if value in features:
            features[value][variable] = column
    return dict(features)


def _split_action(action: str, objects: Container[str]) -> tuple[str, str]:
    """Split `action` into its kind and the last of `objects` that it names, or ""."""
    for match in reversed(list(_IDENTIFIER.finditer(action))):
        if match[0] in objects:
            return action[: match.start()] + action[match.end() :], match[0]
    return action, ""


def _find_neighbors(
    start: str, links: Mapping[str, Mapping[str, list[str]]]
) -> Iterator[tuple[RolePath, str]]:
    """Yield `start` and its nearest objects breadth first, each with its shortest path."""
    paths: dict[str, RolePath] = {start: ()}
    for name in (queue := [start]):
        yield paths[name], name
        for role, neighbors in links.get(name, {}).items():
            for index, neighbor in enumerate(neighbors):
                if neighbor not in paths and len(paths) < MAX_NEIGHBORS:
                    paths[neighbor] = (*paths[name], (role, index))
                    queue.append(neighbor)


def _assign_indices(names: Sequence[str]) -> dict[str, int]:
    return {name: index for index, name in enumerate(dict.fromkeys(names))}
