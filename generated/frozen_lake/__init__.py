"""FrozenLake as a decision process, and as the Gymnasium environment "umlrl/FrozenLake-v0"."""

from umlrl.runtime.assembly import create_plant
from umlrl.runtime.envs.registry import register_environment

from . import custom, spaces, steps

__all__ = ["PLANT"]

PLANT = create_plant(
    spaces.METADATA, spaces.State, steps, custom.Custom, id="umlrl/FrozenLake-v0"
)

register_environment(PLANT, __name__, package="frozen_lake")
