"""The state of FlowLine, and the constants of its instance.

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

ACTION_COUNT = 7
EVENT_COUNT = 10
TICK = 1.0

# Status
STATUS_WORKING = 0
STATUS_SETTING_UP = 1
STATUS_BROKEN = 2

# Constants, and tables indexed by object and argument
CREW = 0  # Crew
STATION_SET_UP_TIME = 3  # Station::setUpTime
STATION_INPUT = METADATA.get_int_table("STATION_INPUT")  # Station::input
STATION_OUTPUT = METADATA.get_int_table("STATION_OUTPUT")  # Station::output
BUFFER_CAPACITY = 2  # Buffer::capacity
STATION_SPEED = METADATA.get_real_table("STATION_SPEED")  # Station::speed

# Rejection codes
REJECTED_NEEDED = 1  # precondition Station::setUp::needed is false
REJECTED_SET_UP_STATUS = 2  # state machine Station::Status has no enabled transition...
REJECTED_NEEDED_2 = 3  # precondition Crew::send::needed is false
REJECTED_FINISH_SET_UP_STATUS = 4  # state machine Station::Status has no enabled tra...
REJECTED_NOT_STARVED = 5  # precondition Station::produce::notStarved is false
REJECTED_NOT_BLOCKED = 6  # precondition Station::produce::notBlocked is false
REJECTED_PRODUCE_STATUS = 7  # state machine Station::Status has no enabled transitio...
REJECTED_TAKEN = 8  # postcondition Station::produce::taken is false
REJECTED_PASSED_ON = 9  # postcondition Station::produce::passedOn is false
REJECTED_FAIL_STATUS = 10  # state machine Station::Status has no enabled transition ...
REJECTED_AT_WORK = 11  # precondition Crew::repair::atWork is false
REJECTED_RESTART_STATUS = 12  # state machine Station::Status has no enabled transiti...
REJECTED_THE_LINK_OF_REPAIR_DOES_NOT_EXIST = 13  # the link of Repair does not exist

# Runtime error codes
ERROR_CREW_REPAIR_PROBABILITY = 1  # flowline.use:62  the probability of Crew::repair...

# Reward parts of the task
REWARD_STEP = 0
REWARD_INVALID = 1
REWARD_SUCCESS = 2
REWARD_FAILURE = 3
REWARD_UNSAFE = 4

# Reward parts of the model
REWARD_STATION_PRODUCE = 5  # Station::produce

# The first slot of each column
LEVEL = 0
WORN = 2
STATUS = 5
FINISH_SET_UP_ELAPSED = 8
JOB = 11
REPAIR_CHANCE = 12


class State(state.State):
    """A column for each mutable feature and for each parameter, indexed by object."""

    COLUMNS: ClassVar[dict[str, int]] = {
        "level": LEVEL,
        "worn": WORN,
        "status": STATUS,
        "finish_set_up_elapsed": FINISH_SET_UP_ELAPSED,
        "job": JOB,
        "repair_chance": REPAIR_CHANCE,
    }

    level: Int64Buffer  # Buffer::level
    worn: Int64Buffer  # Station::worn
    status: Int64Buffer  # Station::Status
    finish_set_up_elapsed: Int64Buffer  # Station::finishSetUp.elapsed
    job: Int64Buffer  # Crew::job
    repair_chance: Float64Buffer  # Crew::repairChance
