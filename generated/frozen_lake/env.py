"""The environments of FrozenLake: one on a SimPy clock, and many in one compiled loop."""

from collections.abc import Mapping
from typing import Any

from umlrl.runtime.envs.environment import Environment
from umlrl.runtime.envs.vector_environment import VectorEnvironment

from . import PLANT


class Env(Environment):
    """The environment that `gymnasium.make("umlrl/FrozenLake-v0")` creates."""

    def __init__(
        self, parameters: Mapping[str, Any] | None = None, **settings: Any
    ) -> None:
        super().__init__(PLANT, parameters, **settings)


class VectorEnv(VectorEnvironment):
    """The environment that `gymnasium.make_vec("umlrl/FrozenLake-v0", num_envs)` creates."""

    def __init__(
        self,
        num_envs: int = 1,
        parameters: Mapping[str, Any] | None = None,
        **settings: Any,
    ) -> None:
        super().__init__(PLANT, num_envs, parameters, **settings)
