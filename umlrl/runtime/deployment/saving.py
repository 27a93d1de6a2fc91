"""Save a command's new policy without losing the one that its output file holds."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from ..core.plant import Plant
from ..policies.performance import is_below, measure_performance
from ..policies.policy import Policy
from ..policies.provenance import Provenance
from ..policies.storage import POLICY_ARCHIVE, read_provenance
from ..storage.errors import ModelError
from ..storage.files import copy_atomically
from ..storage.signals import defer_interrupts
from .loading import read_policy
from .validation import TOLERANCE
lazy from ..solver.scoring import solve_quickly


@dataclass(frozen=True)
class SaveResult:
    """Where `save_unless_worse` wrote a policy."""

    path: Path
    """The file that holds the new policy."""
    message: str = ""
    """What became of the earlier policy, unless it was merely superseded."""


def validate_policy_output(path: Path, plant: Plant) -> None:
    """Raise ModelError if `path` is unwritable, or holds anything but a policy for this model."""
    POLICY_ARCHIVE.validate_output_path(path)
    existing = _read_existing(path)
    if existing and existing.model != plant.metadata.name and not existing.matches_plant(plant):
        raise ModelError(
            f"Cannot overwrite {path}: it holds a policy for the model {existing.model}, not "
            f"{plant.metadata.name}. Name another file, or delete it."
        )


def save_unless_worse(policy: Policy, path: Path, is_verified: bool = False) -> SaveResult:
    """Save `policy` to `path`, or beside it if the policy in `path` is better.

    With `is_verified`, the caller has shown that `policy` is at least as good. A replaced policy
    that was made for another model version, other parameters or another shield is kept beside it.
    """
    existing = _read_existing(path)
    # After SIGTERM there may be only seconds left, so the policy is written before it is measured.
    is_urgent = policy.training is not None and policy.training.stopped == "interrupted"
    rescued = rescue_policy(policy, path) if is_urgent else None
    try:
        policy.record_performance()
        comparison = "" if is_verified or not existing else _compare_with_file(policy, path)
    except BaseException as error:
        error.add_note(f"The new policy is saved as {rescued or rescue_policy(policy, path)}.")
        raise
    with defer_interrupts():
        if comparison:
            policy.write(candidate := _get_sibling(path, "candidate"))
            hint = f"To use the new policy, rename {candidate} to {path}."
            return SaveResult(candidate, f"{path} is kept, as it is better: {comparison}. {hint}")
        message = ""
        if existing and not _is_for_plant(existing, policy.plant):
            copy_atomically(path, backup := _get_sibling(path, "previous"))
            message = f"The policy that {path} held is kept as {backup}."
        policy.write(path)
        if rescued and rescued != path:
            rescued.unlink()
    return SaveResult(path, message)


def rescue_policy(policy: Policy, path: Path) -> Path:
    """Write `policy` unmeasured: to `path` if that holds no policy, and else beside it."""
    destination = _get_sibling(path, "candidate") if _read_existing(path) else path
    with defer_interrupts():
        policy.write(destination)
    return destination


def _get_sibling(path: Path, label: str) -> Path:
    suffix = POLICY_ARCHIVE.suffix
    return path.with_name(f"{path.name.removesuffix(suffix)}.{label}{suffix}")


def _read_existing(path: Path) -> Provenance | None:
    with suppress(ModelError):  # A damaged file holds nothing to keep.
        return read_provenance(path) if path.is_file() else None
    return None


def _is_for_plant(provenance: Provenance, plant: Plant) -> bool:
    return provenance.matches_plant(plant) and provenance.shield == (plant.shield is not None)


def _compare_with_file(policy: Policy, path: Path) -> str:
    """Describe how the policy in `path` is better on `policy.plant`, or return "" if it is not."""
    plant = policy.plant
    # The values of a shielded and an unshielded policy are not comparable.
    if read_provenance(path).shield != (plant.shield is not None):
        return ""
    with suppress(ModelError):  # The file is incompatible, or its policy causes a runtime error.
        existing = read_policy(path, plant.with_parameters(plant.parameter_values))
        # Within the tolerance, the policy that was trained for the current model is preferred.
        return _compare_policies(existing, policy, TOLERANCE if existing.is_stale else 0.0)
    return ""


def _compare_policies(existing: Policy, new: Policy, tolerance: float) -> str:
    if solution := solve_quickly(new.plant):
        old_value, new_value = map(solution.mean_value_of, (existing, new))
        margin = (tolerance + 1e-7) * abs(solution.mean_value)
        comparison = f"its mean value is {old_value:.6g}, and the new policy's {new_value:.6g}"
        return comparison if old_value > new_value + margin else ""
    before, after = map(measure_performance, (existing, new))
    comparison = (
        f"its {before.value_name} is {before.value:.4g}, and the new policy's {after.value:.4g}"
    )
    return comparison if is_below(after.value, before.value, tolerance) else ""
