"""Assemble a `Plant` with the builders that the upper layers of the runtime implement."""

from .core.metadata import MdpMetadata
from .core.plant import Plant
from .core.start_distribution import StartDistribution
from .core.state import State, StepFunctions
from .hooks import Hooks
lazy from .state_space.start_builder import build_start_distribution
lazy from .verification.shield import add_shield, remove_shield


class StateSpacePlantBuilder:
    """The `PlantBuilder` that explores the state space. It imports that code on first use."""

    def build_start_distribution(self, plant: Plant) -> StartDistribution:
        """Return the distribution of the initial states of `plant`."""
        return build_start_distribution(plant)

    def set_shield(self, plant: Plant, has_shield: bool) -> Plant:
        """Return a copy of `plant` with a shield added or removed."""
        return add_shield(plant) if has_shield else remove_shield(plant)


def create_plant(
    metadata: MdpMetadata,
    state_class: type[State],
    steps: StepFunctions,
    hooks: type[Hooks] = Hooks,
    id: str = "umlrl/Plant-v0",
) -> Plant:
    """Create the plant of a generated package.

    Args:
        metadata: The contents of the package's `process.json`.
        state_class: The package's subclass of `State`.
        steps: The package's `steps` module.
        hooks: The class in the package's `custom.py`.
        id: The Gymnasium id.
    """
    return Plant(metadata, state_class, steps, hooks, id, StateSpacePlantBuilder())
