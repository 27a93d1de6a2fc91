"""Read and write a deep policy: a policy archive with networks instead of a table.

The header names the agent, the inputs and the actions. `weights.N.L` and `biases.N.L` are layer L
of network N, and `objects.N.*` are its `ObjectLayers`, if any. `centres` and `spreads` are the
means and scales of the inputs, and `memory.*` is the replay sample that healing starts from.
"""

from dataclasses import asdict
from pathlib import Path

import numpy as np

from ..policies.provenance import Provenance
from ..policies.storage import POLICY_ARCHIVE, is_network_file
from ..storage.archives import ArchiveHeader
from .checkpoint import NetworkCheckpoint, Normalization
from .networks import ObjectLayers, PolicyNetwork

type Arrays = dict[str, np.ndarray]


def write_checkpoint(path: Path, checkpoint: NetworkCheckpoint, provenance: Provenance) -> None:
    """Write `checkpoint` and `provenance` to `path` atomically."""
    normalization = checkpoint.normalization
    header = {
        **asdict(provenance),
        "agent": checkpoint.agent,
        "inputs": normalization.names,
        "actions": checkpoint.action_names,
        "layers": [len(network.weights) for network in checkpoint.networks],
        "reward_scale": normalization.reward_scale,
    }
    arrays: Arrays = {"centres": normalization.means, "spreads": normalization.scales}
    for n, network in enumerate(checkpoint.networks):
        arrays |= {f"weights.{n}.{layer}": array for layer, array in enumerate(network.weights)}
        arrays |= {f"biases.{n}.{layer}": array for layer, array in enumerate(network.biases)}
        for name, array in vars(network.objects).items() if network.objects else ():
            arrays[f"objects.{n}.{'places' if name == 'score_indices' else name}"] = array
    arrays |= {f"memory.{name}": array for name, array in checkpoint.replay_sample.items()}
    POLICY_ARCHIVE.write(path, header, arrays)


def read_checkpoint(path: Path) -> tuple[NetworkCheckpoint, Provenance] | None:
    """Read the checkpoint in `path`, or return None for a table. Raise ModelError if damaged."""
    return POLICY_ARCHIVE.read(path, _parse_checkpoint) if is_network_file(path) else None


def _parse_checkpoint(
    header: ArchiveHeader, arrays: Arrays
) -> tuple[NetworkCheckpoint, Provenance]:
    inputs, actions = ([str(name) for name in header[key]] for key in ("inputs", "actions"))
    agent, input_count, action_count = header["agent"], len(inputs), len(actions)
    ppo_counts = [action_count + 1] if len(header["layers"]) == 1 else [action_count, 1]
    output_counts = {"dqn": [action_count], "ppo": ppo_counts, "sac": [action_count] * 3}[agent]
    networks = [
        _parse_network(arrays, n, depth, input_count, count)
        for n, (depth, count) in enumerate(zip(header["layers"], output_counts, strict=True))
    ]
    means, scales = (_get_array(arrays, k, np.float64, input_count) for k in ("centres", "spreads"))
    normalization = Normalization(inputs, means, scales, float(header["reward_scale"]))
    if not (normalization.reward_scale > 0 and (scales > 0).all()):
        raise ValueError("a scale is not positive")
    sample = _parse_replay_sample(arrays, input_count, action_count)
    checkpoint = NetworkCheckpoint(agent, networks, normalization, actions, sample)
    return checkpoint, Provenance.from_header(header)


def _parse_network(
    arrays: Arrays, n: int, depth: int, input_count: int, output_count: int
) -> PolicyNetwork:
    sizes = [input_count, *(len(arrays[f"biases.{n}.{i}"]) for i in range(depth - 1)), output_count]
    layers = list(enumerate(sizes[1:]))
    weights = [_get_array(arrays, f"weights.{n}.{i}", np.float32, k, sizes[i]) for i, k in layers]
    biases = [_get_array(arrays, f"biases.{n}.{i}", np.float32, k) for i, k in layers]
    prefix = f"objects.{n}."
    if prefix + "columns" not in arrays:
        return PolicyNetwork(weights, biases)
    feature_count, object_count = arrays[prefix + "columns"].shape
    kind_count, width = arrays[prefix + "last"].shape
    shapes = {
        "first": (width, feature_count),
        "biases": (width, object_count),
        "upward": (sizes[1], width * object_count),
        "second": (width, width),
        "downward": (width, sizes[1]),
        "last": (kind_count, width),
    }
    columns = _get_array(arrays, prefix + "columns", np.int64, feature_count, object_count)
    score_indices = _get_array(arrays, prefix + "places", np.int64, output_count)
    _validate_indices(columns, -1, input_count)
    _validate_indices(score_indices, -1, kind_count * object_count)
    shared = {k: _get_array(arrays, prefix + k, np.float32, *shape) for k, shape in shapes.items()}
    return PolicyNetwork(weights, biases, ObjectLayers(columns, score_indices, **shared))


def _parse_replay_sample(arrays: Arrays, input_count: int, action_count: int) -> Arrays:
    if "memory.action" not in arrays and "memory.observation" not in arrays:
        return {}
    columns: dict[str, tuple[type, *tuple[int, ...]]] = {"observation": (np.float32, input_count)}
    if "memory.action" in arrays:
        columns |= {
            "action_mask": (np.bool_, action_count),
            "action": (np.int64,),
            "steps_to_next_obs": (np.int64, 1),
            "next.observation": (np.float32, input_count),
            "next.action_mask": (np.bool_, action_count),
            "next.reward": (np.float32, 1),
            "next.done": (np.bool_, 1),
            "next.terminated": (np.bool_, 1),
        }
        _validate_indices(arrays["memory.action"], 0, action_count)
    count = len(arrays["memory.observation"])
    return {
        name: _get_array(arrays, f"memory.{name}", dtype, count, *shape)
        for name, (dtype, *shape) in columns.items()
    }


def _get_array(arrays: Arrays, name: str, dtype: type, *shape: int) -> np.ndarray:
    """Return `arrays[name]`, or raise ValueError unless it is finite with `dtype` and `shape`."""
    array = arrays[name]
    if array.dtype != dtype or array.shape != shape or not np.isfinite(array).all():
        raise ValueError(f"{name} does not match the header")
    return array


def _validate_indices(indices: np.ndarray, low: int, stop: int) -> None:
    if not ((indices >= low) & (indices < stop)).all():
        raise ValueError(f"an index is outside range({low}, {stop})")
