"""Register a generated package with Gymnasium."""

import math

lazy import gymnasium

from ..core.plant import Plant


def register_environment(plant: Plant, module: str, package: str) -> None:
    """Register `plant.id`, if the package `package` was imported under that name as `module`.

    A copy in the cache has another module name, and leaves the id to the user's own package.
    """
    if module.rpartition(".")[2] != package:
        return
    gymnasium.register(
        plant.id,
        entry_point=f"{module}.env:Env",
        vector_entry_point=f"{module}.env:VectorEnv",
        # Gymnasium's own time limit applies, so that `max_episode_steps` can exceed the horizon.
        max_episode_steps=plant.metadata.task.horizon,
        kwargs={"horizon": math.inf},
        # The environment checks the order of calls itself, and each wrapper adds a tenth to a step.
        order_enforce=False,
        disable_env_checker=True,
    )
