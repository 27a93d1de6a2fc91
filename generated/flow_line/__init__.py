"""FlowLine as a decision process, and as the Gymnasium environment "umlrl/FlowLine-v0"."""

from umlrl.runtime.plant import Plant
from umlrl.runtime.registry import register

from . import custom, spaces, steps

__all__ = ["PLANT"]

PLANT = Plant(
    spaces.PROCESS, spaces.State, steps, custom.Custom, id="umlrl/FlowLine-v0"
)

register(PLANT, __name__, package="flow_line")
