"""Define the base class of table policies and network policies."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Self

from ..core.metadata import MdpMetadata
from ..core.plant import Plant
from ..core.state import State
from ..core.stepper import COMMAND_EVALUATE_STATE, call_interpreted, run_command
from ..core.variables import Value
from ..state_space.graph import TransitionGraph
from ..storage.arrays import IntArray
from ..storage.errors import ModelError, warn_user
from ..storage.progress import ProgressCallback
from .episodes import EpisodeResults
from .partial_states import answer_partial_state
from .performance import Performance, measure_performance
from .provenance import Provenance
from .storage import POLICY_ARCHIVE, read_provenance
from .training import TrainingSummary

type PolicySource = Policy | str | PathLike[str]
"""A policy, or the path of its file."""


class UnknownStateError(ModelError):
    """A policy or a solution was queried in a state for which it has no answer."""


class Policy(ABC):
    """A mapping from a plant's states to actions: a `TablePolicy` or a `DeepPolicy`.

    `deployment.loading.load_policy` reads either kind from a file.
    """

    def __init__(self, plant: Plant) -> None:
        self.plant = plant
        self.training: TrainingSummary | None = None
        """The summary of its training run, if it was trained in this process."""
        self.provenance = Provenance.from_plant(plant)
        self.file: Path | None = None
        """The file that it was read from."""
        self._original: Policy | None = None
        """The policy on the plant that it was trained for, if `with_plant` created this one."""

    @cached_property
    def _state(self) -> State:
        """Allocated on first use, so that a policy can be saved after memory has run out."""
        return self.plant.create_state()

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of {self.plant.metadata.name}>"

    def action(self, state: Mapping[str, Value]) -> str:
        """Return the name of the action to take, which is always valid.

        Args:
            state: Values by variable name. A variable may be omitted only if none of its values
                changes the answer.

        Raises:
            UnknownStateError: If the policy has no valid action for `state`.
            ModelError: If `state` is malformed, or omits a variable that matters.
        """
        return answer_partial_state(self.plant, state, self._find_action)

    def value(self, state: Mapping[str, Value]) -> float:
        """Return the policy's estimate of the discounted return from `state`; see `action`."""
        return answer_partial_state(self.plant, state, self._find_value)

    def save(self, file: str | PathLike[str]) -> None:
        """Measure the policy's performance, and write both to `file` atomically.

        Raises:
            ModelError: If `file` is unwritable, or exists and is not a policy file.
        """
        POLICY_ARCHIVE.validate_output_path(Path(file))
        self.record_performance()
        self.write(Path(file))

    @abstractmethod
    def write(self, path: Path) -> None:
        """Write the policy to `path` as `save` does, without measuring its performance."""

    def record_performance(self) -> None:
        """Store `get_recorded_performance()` in the provenance, which `write` saves."""
        self.provenance = replace(self.provenance, performance=self.get_recorded_performance())

    def get_recorded_performance(self) -> Performance | None:
        """Return the performance on the plant that it was trained for, or None if unknown."""
        original = self._original if self.is_stale else self
        if self.provenance.performance or original is None:
            return self.provenance.performance
        with suppress(ModelError):  # A runtime error of the model must not prevent a save.
            return measure_performance(original.with_plant(original.plant.without_hooks()))
        return None

    def with_plant(self, plant: Plant) -> Self:
        """Return a copy of the policy for `configure_plant(plant)`.

        Raises:
            ModelError: If `plant` has incompatible variables or actions.
        """
        copy = self._copy_for(plant)
        copy.provenance, copy.training, copy.file = self.provenance, self.training, self.file
        copy._original = self._original if self.is_stale else self
        return copy

    def configure_plant(self, plant: Plant) -> Plant:
        """Return `plant` with this policy's shield and the parameters set in its training."""
        return self.get_current_provenance().configure_plant(plant)

    def get_current_provenance(self) -> Provenance:
        """Return the provenance, including a shield that was added after training."""
        return replace(self.provenance, shield=self.plant.shield is not None)

    @abstractmethod
    def select_actions(self, graph: TransitionGraph) -> IntArray:
        """Return the action index for each node of `graph`, or NONE where it has none."""

    @abstractmethod
    def run_episodes(
        self, results: EpisodeResults, seed: int, progress: ProgressCallback[int]
    ) -> None:
        """Run `results.episode_count` episodes, and record them in `results`."""

    @property
    def parameters(self) -> dict[str, Value]:
        """The values of all the parameters that it was trained for."""
        return self.provenance.parameters

    @property
    def is_stale(self) -> bool:
        """Whether it was trained for another version of the model, or for other parameters."""
        return not self.provenance.matches_plant(self.plant)

    def describe_staleness(self) -> str:
        """Return a sentence that says why `is_stale` is true."""
        return f"{self.file or 'The policy'} {self.provenance.describe_mismatch(self.plant)}."

    def warn_if_stale(self) -> None:
        """Issue a ModelWarning if `is_stale` is true."""
        if self.is_stale:
            warn_user(self.describe_staleness())

    def validate_layout(self, metadata: MdpMetadata) -> None:
        """Raise ModelError if `metadata` has other slots or actions. Kernels check no indices."""
        expected = self.plant.metadata
        if (expected.variables, expected.actions) != (metadata.variables, metadata.actions):
            raise ModelError(
                f"The policy has other variables or actions than {metadata.name}. "
                "Save it and load it for this model, which matches them by name."
            )

    @abstractmethod
    def _copy_for(self, plant: Plant) -> Self:
        """Copy the table or network to `configure_plant(plant)`, or raise if incompatible."""

    @abstractmethod
    def _find_action(self, values: Mapping[str, Value]) -> str:
        """Implement `action` for a state that has every variable."""

    @abstractmethod
    def _find_value(self, values: Mapping[str, Value]) -> float:
        """Implement `value` for a state that has every variable."""

    def _load_state(self, values: Mapping[str, Value]) -> State:
        """Return the scratch state with `values` set, and its invariants and mask evaluated."""
        state = self._state
        state.set_variables(values, from_instance=True)
        call_interpreted(run_command, state, COMMAND_EVALUATE_STATE, 0)
        return state


def get_provenance(source: PolicySource) -> Provenance:
    """Return the provenance of a policy or of its file, which need not match any plant."""
    if isinstance(source, Policy):
        return source.get_current_provenance()
    return read_provenance(Path(source))


def validate_compatibility(
    source: Path | str, provenance: Provenance, plant: Plant, incompatibility: str
) -> None:
    """Raise ModelError about the policy in `source` unless `incompatibility` is empty."""
    if incompatibility:
        goals = provenance.describe_goals(plant)
        raise ModelError(
            f"{source} was made for a model {provenance.model} that differs from this "
            f"{plant.metadata.name}: {incompatibility}. "
            + (f"It {goals}." if goals else "Train again; --warm starts from what still fits.")
        )
