"""Define the interface of a training run, for tabular and deep agents alike."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping

from ..core.plant import Plant
from ..core.variables import Value
from ..policies.policy import Policy
from ..policies.training import StopReason
from ..storage.progress import ProgressCallback, ignore_progress
from .settings import Settings
from .transition_batches import AdviceSource


class Trainer(ABC):
    """One training run. `run` can be called repeatedly, with `policy` and `advise` in between."""

    def __init__(self, plant: Plant, settings: Settings, start: Mapping[str, Value] | None) -> None:
        self.plant, self.settings = plant.with_shield() if settings.shield else plant, settings
        self._training_plant = self.plant
        """`plant`, with `start` as its instance and its only start state if that is given."""
        if start is not None:
            state = self.plant.create_state()
            state.set_variables(start, from_instance=True)
            self._training_plant = self.plant.with_instance(state)

    @abstractmethod
    def train(self, progress: ProgressCallback[int, int] = ignore_progress) -> Policy:
        """Train to the limit in `settings`, or to a plateau, and return the policy.

        Ctrl-C stops the run, and returns the policy so far. `progress` is called periodically with
        the step count and the episode count.
        """

    @abstractmethod
    def run(self, stop: int, progress: ProgressCallback[int, int] = ignore_progress) -> bool:
        """Continue until the run has taken `stop` steps in total.

        Returns:
            False if the episode limit in `settings` was reached first.
        """

    @abstractmethod
    def policy(self, stopped: StopReason | None = None) -> Policy:
        """Return the current policy. `stopped` overrides the reason in its `training`."""

    @abstractmethod
    def advise(self, advice: AdviceSource) -> None:
        """Shape the agent's exploration with `advice` from now on.

        Raises:
            ModelError: If the agent is not tabular.
        """

    def generate_policies(self, step_counts: Iterable[int]) -> Iterator[Policy]:
        """Yield the policy at each of the increasing `step_counts`."""
        for stop in step_counts:
            self.run(stop)
            yield self.policy()
