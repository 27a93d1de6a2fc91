"""The compiled OCL and SOIL of Festo: queries, invariants, guards and effects.

These functions run unchanged in CPython, where you can step through them, and under
Numba. A guard or an effect returns a rejection code, or 0 if the call may proceed.
`write_int` and `write_real` journal the old value, so that a rejected call can be
rolled back.
"""

from umlrl.runtime.core.support.journal import write_int
from umlrl.runtime.core.support.lists import (
    LIST_FLAT,
    append_item,
    contains_word,
    create_list,
    get_items,
    get_size,
)
from umlrl.runtime.core.support.runtime_errors import raise_error

from .spaces import (
    ERROR_DRILL_FAIL_PROBABILITY,
    LINE,
    LINE_BIG_BATCH,
    LINE_DRILL_PERIOD,
    LINE_DRILLS_FOR,
    MODE,
    MODE_HIGH,
    MODE_LIGHT1,
    MODE_LIGHT2,
    MODE_MEDIUM,
    MODE_STOPPED,
    NP,
    REJECTED_DRILLS_READY,
    REJECTED_DRILLS_RUNNING,
    REJECTED_FAIL_STATUS,
    REJECTED_IS_A_CHANGE,
    REJECTED_PIECES_WAITING,
    REJECTED_PRODUCING,
    REJECTED_RAMPS_UP,
    REJECTED_REPAIR_STATUS,
    REJECTED_START_STATUS,
    REJECTED_STOP_STATUS,
    STATUS,
    STATUS_BROKEN,
    STATUS_IDLE,
    STATUS_RUNNING,
    P,
    State,
)


def line_mode_has_its_drills(state: State, line: int) -> bool:
    """inv Line::ModeHasItsDrills  (festo.xmi:52)
    drillsFor(mode)->forAll(d | d.oclIsInState(running))
    """
    for d in get_items(state, LINE_DRILLS_FOR[state.mode[line]]):
        if state.status[d] != STATUS_RUNNING:
            return False
    return True


def line_one_drill_keeps_pace(state: State, line: int) -> bool:
    """inv Line::OneDrillKeepsPace  (festo.xmi:58)
    drillsFor(mode)->size() = 1 implies p >= drillPeriod
    """
    return (
        get_size(state, LINE_DRILLS_FOR[state.mode[line]]) != 1
        or state.p[line] >= LINE_DRILL_PERIOD
    )


def line_no_drill_runs_for_nothing(state: State, line: int) -> bool:
    """goal Line::NoDrillRunsForNothing  (festo.xmi:64)
    (drills->asSet() - drillsFor(mode))->forAll(d | not
      d.oclIsInState(running))
    """
    excluded = LINE_DRILLS_FOR[state.mode[line]]
    for d in range(2):
        if not contains_word(state, excluded, d) and state.status[d] == STATUS_RUNNING:
            return False
    return True


def line_usable(state: State, line: int) -> int:
    """Line::usable()  (festo.xmi:205)
    drills->reject(d | d.oclIsInState(broken))->asSet()
    """
    items = create_list(state, LIST_FLAT)
    for d in range(2):
        if state.status[d] != STATUS_BROKEN:
            items = append_item(state, items, d)
    return items


def line_mode_fits_demand(state: State, line: int) -> bool:
    """goal Line::ModeFitsDemand  (festo.xmi:70)
    if np = 0 or usable()->isEmpty() then mode = Mode::Stopped
    else if np < bigBatch or usable()->size() = 1 then
      mode = Mode::Light1 or mode = Mode::Light2
    else if p >= drillPeriod then mode = Mode::Medium
    else mode = Mode::High endif endif endif
    """
    if state.np[line] == 0 or get_size(state, line_usable(state, line)) == 0:
        return state.mode[line] == MODE_STOPPED
    if (
        state.np[line] < LINE_BIG_BATCH
        or get_size(state, line_usable(state, line)) == 1
    ):
        return state.mode[line] == MODE_LIGHT1 or state.mode[line] == MODE_LIGHT2
    if state.p[line] >= LINE_DRILL_PERIOD:
        return state.mode[line] == MODE_MEDIUM
    return state.mode[line] == MODE_HIGH


def drill_start_guard(state: State, drill: int) -> int:
    """The guard of Drill::start.

    Status: idle -> running  (festo.xmi:25)
    """
    if state.status[drill] != STATUS_IDLE:
        return REJECTED_START_STATUS
    return 0


def drill_start(state: State, drill: int) -> int:
    """The effect of Drill::start.

    Status: idle -> running  (festo.xmi:25)
    """
    write_int(state, STATUS + drill, STATUS_RUNNING)
    return 0


def drill_stop_guard(state: State, drill: int) -> int:
    """The guard of Drill::stop.

    Status: running -> idle  (festo.xmi:28)
    """
    if state.status[drill] != STATUS_RUNNING:
        return REJECTED_STOP_STATUS
    return 0


def drill_stop(state: State, drill: int) -> int:
    """The effect of Drill::stop.

    Status: running -> idle  (festo.xmi:28)
    """
    write_int(state, STATUS + drill, STATUS_IDLE)
    return 0


def line_switch_to_guard(state: State, line: int, target: int) -> int:
    """The guard of Line::switchTo.

    pre isAChange  (festo.xmi:120)
        target <> mode

    pre drillsReady  (festo.xmi:126)
        drillsFor(target)->forAll(d | d.oclIsInState(running))

    pre rampsUp  (festo.xmi:132)
        target = Mode::High implies mode = Mode::Medium
    """
    if target == state.mode[line]:
        return REJECTED_IS_A_CHANGE
    for d in get_items(state, LINE_DRILLS_FOR[target]):
        if state.status[d] != STATUS_RUNNING:
            return REJECTED_DRILLS_READY
    if target == MODE_HIGH and state.mode[line] != MODE_MEDIUM:
        return REJECTED_RAMPS_UP
    return 0


def line_switch_to(state: State, line: int, target: int) -> int:
    """The effect of Line::switchTo.

    post switched  (festo.xmi:138)
        mode = target
    """
    write_int(state, MODE + line, target)
    return 0


def line_p_increase(state: State, line: int) -> int:
    """The effect of Line::p.increase."""
    write_int(state, P + line, state.p[line] + 1)
    return 0


def line_p_decrease(state: State, line: int) -> int:
    """The effect of Line::p.decrease."""
    write_int(state, P + line, state.p[line] - 1)
    return 0


def drill_repair_guard(state: State, drill: int) -> int:
    """The guard of Drill::repair.

    Status: broken -> idle  (festo.xmi:34)
    """
    if state.status[drill] != STATUS_BROKEN:
        return REJECTED_REPAIR_STATUS
    return 0


def drill_repair_probability(state: State, drill: int) -> float:
    """The probability of Drill::repair  (festo.xmi:241)
    0.05
    """
    return 0.05


def drill_repair(state: State, drill: int) -> int:
    """The effect of Drill::repair.

    Status: broken -> idle  (festo.xmi:34)
    """
    write_int(state, STATUS + drill, STATUS_IDLE)
    return 0


def drill_fail_guard(state: State, drill: int) -> int:
    """The guard of Drill::fail.

    Status: running -> broken  (festo.xmi:31)
    """
    if state.status[drill] != STATUS_RUNNING:
        return REJECTED_FAIL_STATUS
    return 0


def drill_fail_probability(state: State, drill: int) -> float:
    """The probability of Drill::fail  (festo.xmi:242)
    self.line.failureChance
    """
    value = state.failure_chance[LINE]
    if not (value >= 0.0 and value <= 1.0):
        raise_error(state, ERROR_DRILL_FAIL_PROBABILITY, value)
    return value


def drill_fail(state: State, drill: int) -> int:
    """The effect of Drill::fail.

    Status: running -> broken  (festo.xmi:31)
    """
    write_int(state, STATUS + drill, STATUS_BROKEN)
    return 0


def line_order_probability(state: State, line: int) -> float:
    """The probability of Line::order  (festo.xmi:249)
    0.2
    """
    return 0.2


def line_order(state: State, line: int) -> int:
    """The effect of Line::order.

    post oneMore  (festo.xmi:147)
        np = np@pre + 1
    """
    np_pre = state.np[line]
    write_int(state, NP + line, np_pre + 1)
    return 0


def line_finish_piece_guard(state: State, line: int) -> int:
    """The guard of Line::finishPiece.

    pre producing  (festo.xmi:155)
        mode <> Mode::Stopped

    pre drillsRunning  (festo.xmi:161)
        drillsFor(mode)->forAll(d | d.oclIsInState(running))
    """
    if state.mode[line] == MODE_STOPPED:
        return REJECTED_PRODUCING
    for d in get_items(state, LINE_DRILLS_FOR[state.mode[line]]):
        if state.status[d] != STATUS_RUNNING:
            return REJECTED_DRILLS_RUNNING
    return 0


def line_finish_piece_probability(state: State, line: int) -> float:
    """The probability of Line::finishPiece  (festo.xmi:250)
    0.2
    """
    return 0.2


def line_finish_piece(state: State, line: int) -> int:
    """The effect of Line::finishPiece.

    post oneLess  (festo.xmi:167)
        np = np@pre - 1
    """
    np_pre = state.np[line]
    write_int(state, NP + line, np_pre - 1)
    return 0


def line_rush_guard(state: State, line: int) -> int:
    """The guard of Line::rush.

    pre piecesWaiting  (festo.xmi:175)
        np > 0
    """
    if state.np[line] <= 0:
        return REJECTED_PIECES_WAITING
    return 0


def line_rush_probability(state: State, line: int) -> float:
    """The probability of Line::rush  (festo.xmi:251)
    0.05
    """
    return 0.05


def line_rush(state: State, line: int) -> int:
    """The effect of Line::rush.

    post faster  (festo.xmi:181)
        p = p@pre - 1
    """
    p_pre = state.p[line]
    write_int(state, P + line, p_pre - 1)
    return 0
