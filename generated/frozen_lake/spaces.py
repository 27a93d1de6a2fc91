"""The state of FrozenLake, and the constants of its instance.

Objects are indexed from 0 within their class hierarchy, in the order of their creation.
A collection is the handle of a list in `State.heap`. All data that grows with the
instance is in `process.json`. README.md lists the variables.
"""

from pathlib import Path
from typing import ClassVar

from umlrl.runtime.core import state
from umlrl.runtime.core.buffers import Int64Buffer
from umlrl.runtime.core.metadata import MdpMetadata

METADATA = MdpMetadata.load(Path(__file__).with_name("process.json"))

ACTION_COUNT = 4
EVENT_COUNT = 0
TICK = 1.0

# Surface
SURFACE_ICE = 0
SURFACE_HOLE = 1
SURFACE_GOAL = 2

# Constants, and tables indexed by object and argument
TILE_SURFACE = METADATA.get_int_table("TILE_SURFACE")  # Tile::surface
AGENT = 0  # Agent
LAKE = 0  # Lake
LAKE_OUTCOMES_TABLE = METADATA.get_int_table("LAKE_OUTCOMES_TABLE")  # from lake.use:20
TILE_TOWARD = METADATA.get_int_table("TILE_TOWARD")  # Tile::toward

# Runtime error codes
ERROR_AGENT_MOVE_DRAW_TAKEN = 1  # lake.use:43  the draw of `taken` has nothing to ch...

# Reward parts of the task
REWARD_STEP = 0
REWARD_INVALID = 1
REWARD_SUCCESS = 2
REWARD_FAILURE = 3
REWARD_UNSAFE = 4

# The first slot of each column
TILE = 0
SLIPPERY = 1


class State(state.State):
    """A column for each mutable feature and for each parameter, indexed by object."""

    COLUMNS: ClassVar[dict[str, int]] = {
        "tile": TILE,
        "slippery": SLIPPERY,
    }

    tile: Int64Buffer  # Agent::tile
    slippery: Int64Buffer  # Lake::slippery
