"""The compiled OCL and SOIL of FlowLine: queries, invariants, guards and effects.

These functions run unchanged in CPython, where you can step through them, and under
Numba. A guard or an effect returns a rejection code, or 0 if the call may proceed.
`write_int` and `write_real` journal the old value, so that a rejected call can be
rolled back.
"""

from umlrl.runtime.core.support.journal import write_int
from umlrl.runtime.core.support.runtime_errors import raise_error
from umlrl.runtime.core.support.sampling import sample_bernoulli
from umlrl.runtime.core.variables import NONE, UNDEFINED

from .spaces import (
    BUFFER_CAPACITY,
    ERROR_CREW_REPAIR_PROBABILITY,
    JOB,
    LEVEL,
    REJECTED_AT_WORK,
    REJECTED_FAIL_STATUS,
    REJECTED_FINISH_SET_UP_STATUS,
    REJECTED_NEEDED,
    REJECTED_NEEDED_2,
    REJECTED_NOT_BLOCKED,
    REJECTED_NOT_STARVED,
    REJECTED_PASSED_ON,
    REJECTED_PRODUCE_STATUS,
    REJECTED_RESTART_STATUS,
    REJECTED_SET_UP_STATUS,
    REJECTED_TAKEN,
    REJECTED_THE_LINK_OF_REPAIR_DOES_NOT_EXIST,
    STATION_INPUT,
    STATION_OUTPUT,
    STATION_SET_UP_TIME,
    STATION_SPEED,
    STATUS,
    STATUS_BROKEN,
    STATUS_SETTING_UP,
    STATUS_WORKING,
    WORN,
    State,
)


def station_set_up_guard(state: State, station: int) -> int:
    """The guard of Station::setUp.

    pre needed  (flowline.use:89)
        worn

    Status: working -> settingUp  (flowline.use:47)
    """
    if state.worn[station] != 1:
        return REJECTED_NEEDED
    if state.status[station] != STATUS_WORKING:
        return REJECTED_SET_UP_STATUS
    return 0


def station_set_up(state: State, station: int) -> int:
    """The effect of Station::setUp.

    post freshTool  (flowline.use:90)
        not worn

    Status: working -> settingUp  (flowline.use:47)
    """
    write_int(state, WORN + station, False)
    write_int(state, STATUS + station, STATUS_SETTING_UP)
    return 0


def crew_send_guard(state: State, crew: int, station: int) -> int:
    """The guard of Crew::send.

    pre needed  (flowline.use:100)
        station.oclIsInState(broken) and station <> job
    """
    if state.status[station] != STATUS_BROKEN:
        return REJECTED_NEEDED_2
    if station == state.job[crew]:
        return REJECTED_NEEDED_2
    return 0


def crew_send(state: State, crew: int, station: int) -> int:
    """The effect of Crew::send.

    post atWork  (flowline.use:101)
        job = station
    """
    if state.job[crew] != station:
        write_int(state, JOB + crew, station)
    return 0


def station_finish_set_up_guard(state: State, station: int) -> int:
    """The guard of Station::finishSetUp.

    Status: settingUp -> working  (flowline.use:48)
    """
    if state.status[station] != STATUS_SETTING_UP:
        return REJECTED_FINISH_SET_UP_STATUS
    return 0


def station_finish_set_up_delay(state: State, station: int) -> float:
    """The delay of Station::finishSetUp  (flowline.use:24)
    self.setUpTime
    """
    return float(STATION_SET_UP_TIME)


def station_finish_set_up(state: State, station: int) -> int:
    """The effect of Station::finishSetUp.

    Status: settingUp -> working  (flowline.use:48)
    """
    write_int(state, STATUS + station, STATUS_WORKING)
    return 0


def station_produce_guard(state: State, station: int, wears: bool) -> int:
    """The guard of Station::produce.

    pre notStarved  (flowline.use:93)
        input.oclIsUndefined() or input.level > 0

    pre notBlocked  (flowline.use:94)
        output.oclIsUndefined() or output.level < output.capacity

    Status: working -> working  (flowline.use:46)
    """
    if STATION_INPUT[station] != NONE and state.level[STATION_INPUT[station]] <= 0:
        return REJECTED_NOT_STARVED
    if (
        STATION_OUTPUT[station] != NONE
        and state.level[STATION_OUTPUT[station]] >= BUFFER_CAPACITY
    ):
        return REJECTED_NOT_BLOCKED
    if state.status[station] != STATUS_WORKING:
        return REJECTED_PRODUCE_STATUS
    return 0


def station_produce_probability(state: State, station: int) -> float:
    """The probability of Station::produce  (flowline.use:27)
    self.speed
    """
    return STATION_SPEED[station]


def station_produce_draw_wears(state: State, station: int) -> bool:
    """The draw wears of Station::produce  (flowline.use:29)
    bernoulli(0.1)
    """
    return sample_bernoulli(state, 0.1)


def station_produce(state: State, station: int, wears: bool) -> int:
    """The effect of Station::produce.

    post taken  (flowline.use:95)
        not input.oclIsUndefined() implies input.level = input.level@pre - 1

    post passedOn  (flowline.use:96)
        not output.oclIsUndefined() implies output.level = output.level@pre + 1

    post wear  (flowline.use:97)
        worn = (worn@pre or wears)

    Status: working -> working  (flowline.use:46)
    """
    buffer = STATION_INPUT[station]
    level_pre = state.level[buffer] if buffer != NONE else UNDEFINED
    buffer_2 = STATION_OUTPUT[station]
    level_pre_2 = state.level[buffer_2] if buffer_2 != NONE else UNDEFINED
    worn_pre = state.worn[station] == 1
    if STATION_INPUT[station] != NONE:
        buffer_3 = STATION_INPUT[station]
        write_int(state, LEVEL + buffer_3, level_pre - 1)
    if STATION_OUTPUT[station] != NONE:
        buffer_4 = STATION_OUTPUT[station]
        write_int(state, LEVEL + buffer_4, level_pre_2 + 1)
    write_int(state, WORN + station, worn_pre or wears)
    if (
        STATION_INPUT[station] != NONE
        and state.level[STATION_INPUT[station]] != level_pre - 1
    ):
        return REJECTED_TAKEN
    if (
        STATION_OUTPUT[station] != NONE
        and state.level[STATION_OUTPUT[station]] != level_pre_2 + 1
    ):
        return REJECTED_PASSED_ON
    return 0


def station_fail_guard(state: State, station: int) -> int:
    """The guard of Station::fail.

    Status: working -> broken  (flowline.use:49)
    """
    if state.status[station] != STATUS_WORKING:
        return REJECTED_FAIL_STATUS
    return 0


def station_fail_probability(state: State, station: int) -> float:
    """The probability of Station::fail  (flowline.use:32)
    if self.worn then 0.15 else 0.01 endif
    """
    return 0.15 if state.worn[station] == 1 else 0.01


def station_fail(state: State, station: int) -> int:
    """The effect of Station::fail.

    Status: working -> broken  (flowline.use:49)
    """
    write_int(state, STATUS + station, STATUS_BROKEN)
    return 0


def crew_repair_guard(state: State, crew: int) -> int:
    """The guard of Crew::repair.

    pre atWork  (flowline.use:104)
        not job.oclIsUndefined()
    """
    if state.job[crew] == NONE:
        return REJECTED_AT_WORK
    return 0


def crew_repair_probability(state: State, crew: int) -> float:
    """The probability of Crew::repair  (flowline.use:62)
    self.repairChance
    """
    value = state.repair_chance[crew]
    if not (value >= 0.0 and value <= 1.0):
        raise_error(state, ERROR_CREW_REPAIR_PROBABILITY, value)
    return value


def station_restart_guard(state: State, station: int) -> int:
    """The guard of Station::restart.

    Status: broken -> working  (flowline.use:50)
    """
    if state.status[station] != STATUS_BROKEN:
        return REJECTED_RESTART_STATUS
    return 0


def station_restart(state: State, station: int) -> int:
    """The effect of Station::restart.

    body  (flowline.use:36)
        begin self.worn := false end

    Status: broken -> working  (flowline.use:50)
    """
    write_int(state, WORN + station, False)
    write_int(state, STATUS + station, STATUS_WORKING)
    return 0


def crew_repair(state: State, crew: int) -> int:
    """The effect of Crew::repair.

    body  (flowline.use:64)
        begin
          self.job.restart();
          delete (self, self.job) from Repair
        end
    """
    station = state.job[crew]
    if rejection := station_restart_guard(state, station) or station_restart(
        state, station
    ):
        return rejection
    station_2 = state.job[crew]
    if state.job[crew] != station_2:
        return REJECTED_THE_LINK_OF_REPAIR_DOES_NOT_EXIST
    write_int(state, JOB + crew, NONE)
    return 0
