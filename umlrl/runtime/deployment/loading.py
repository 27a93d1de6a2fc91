"""Read a policy file of either kind: a table or a network."""

from os import PathLike
from pathlib import Path

from ..core.plant import Plant
from ..policies.policy import Policy
from ..policies.storage import is_network_file, read_table
from ..policies.table import TablePolicy
lazy from ..deep.policy import read_deep_policy


def load_policy(file: str | PathLike[str], plant: Plant) -> Policy:
    """Read a policy as `read_policy` does, and issue a ModelWarning if it is stale."""
    policy = read_policy(file, plant)
    policy.warn_if_stale()
    return policy


def read_policy(file: str | PathLike[str], plant: Plant) -> Policy:
    """Read a policy for `plant`, matching variables, values and actions by name.

    Returns:
        The policy. Its `plant` has the recorded shield, and the recorded values of the parameters
        that were set in training and are not set in `plant`.

    Raises:
        ModelError: If `file` is unreadable or damaged, or is incompatible with `plant`.
    """
    path = Path(file)
    if is_network_file(path) and (policy := read_deep_policy(path, plant)) is not None:
        return policy
    return TablePolicy.from_stored(read_table(path), plant, path)
