"""The state of Festo, and the constants of its instance.

Objects are indexed from 0 within their class hierarchy, in the order of their creation.
A collection is the handle of a list in `State.heap`. All data that grows with the
instance is in `process.json`. README.md lists the variables.
"""

from pathlib import Path
from typing import ClassVar

from umlrl.runtime.core import state
from umlrl.runtime.core.buffers import Float64Buffer, Int64Buffer
from umlrl.runtime.core.metadata import MdpMetadata

METADATA = MdpMetadata.load(Path(__file__).with_name("process.json"))

ACTION_COUNT = 12
EVENT_COUNT = 7
TICK = 0.5

# Status
STATUS_IDLE = 0
STATUS_RUNNING = 1
STATUS_BROKEN = 2

# Mode
MODE_STOPPED = 0
MODE_LIGHT1 = 1
MODE_LIGHT2 = 2
MODE_MEDIUM = 3
MODE_HIGH = 4

# Constants, and tables indexed by object and argument
LINE_DRILLS_FOR = METADATA.get_int_table("LINE_DRILLS_FOR")  # Line::drillsFor
LINE_DRILL_PERIOD = 5  # Line::drillPeriod
LINE_BIG_BATCH = 6  # Line::bigBatch
LINE = 0  # Line
AFFECTED_CHECKS = METADATA.get_int_table("AFFECTED_CHECKS")  # The checks that each a...

# Rejection codes
REJECTED_START_STATUS = 5  # state machine Drill::Status has no enabled transition fo...
REJECTED_STOP_STATUS = 6  # state machine Drill::Status has no enabled transition for...
REJECTED_IS_A_CHANGE = 7  # precondition Line::switchTo::isAChange is false
REJECTED_DRILLS_READY = 8  # precondition Line::switchTo::drillsReady is false
REJECTED_RAMPS_UP = 9  # precondition Line::switchTo::rampsUp is false
REJECTED_REPAIR_STATUS = 10  # state machine Drill::Status has no enabled transition ...
REJECTED_FAIL_STATUS = 11  # state machine Drill::Status has no enabled transition fo...
REJECTED_PRODUCING = 12  # precondition Line::finishPiece::producing is false
REJECTED_DRILLS_RUNNING = 13  # precondition Line::finishPiece::drillsRunning is false
REJECTED_PIECES_WAITING = 14  # precondition Line::rush::piecesWaiting is false

# Runtime error codes
ERROR_DRILL_FAIL_PROBABILITY = 1  # festo.xmi:242  the probability of Drill::fail is ...

# Reward parts of the task
REWARD_STEP = 0
REWARD_INVALID = 1
REWARD_SUCCESS = 2
REWARD_FAILURE = 3
REWARD_UNSAFE = 4

# The first slot of each column
STATUS = 0
MODE = 2
NP = 3
P = 4
FAILURE_CHANCE = 5


class State(state.State):
    """A column for each mutable feature and for each parameter, indexed by object."""

    COLUMNS: ClassVar[dict[str, int]] = {
        "status": STATUS,
        "mode": MODE,
        "np": NP,
        "p": P,
        "failure_chance": FAILURE_CHANCE,
    }

    status: Int64Buffer  # Drill::Status
    mode: Int64Buffer  # Line::mode
    np: Int64Buffer  # Line::np
    p: Int64Buffer  # Line::p
    failure_chance: Float64Buffer  # Line::failureChance
