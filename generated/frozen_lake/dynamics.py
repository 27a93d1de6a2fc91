"""The compiled OCL and SOIL of FrozenLake: queries, invariants, guards and effects.

These functions run unchanged in CPython, where you can step through them, and under
Numba. A guard or an effect returns a rejection code, or 0 if the call may proceed.
`write_int` and `write_real` journal the old value, so that a rejected call can be
rolled back.
"""

from umlrl.runtime.core.support.journal import write_int
from umlrl.runtime.core.support.lists import (
    LIST_FLAT,
    append_item,
    create_list,
    get_item,
    get_size,
)
from umlrl.runtime.core.support.runtime_errors import raise_error
from umlrl.runtime.core.support.sampling import sample_index

from .spaces import (
    ERROR_AGENT_MOVE_DRAW_TAKEN,
    LAKE,
    LAKE_OUTCOMES_TABLE,
    SURFACE_GOAL,
    SURFACE_HOLE,
    TILE,
    TILE_SURFACE,
    TILE_TOWARD,
    State,
)


def agent_arrived(state: State, agent: int) -> bool:
    """goal Agent::Arrived  (lake.use:81)
    tile.surface = Surface::goal
    """
    return TILE_SURFACE[state.tile[agent]] == SURFACE_GOAL


def lake_outcomes(state: State, lake: int, d: int) -> int:
    """Lake::outcomes()  (lake.use:19)
    if not slippery then Set{d}
    else if d = Direction::left or d = Direction::right
      then Set{d, Direction::down, Direction::up}
      else Set{d, Direction::left, Direction::right} endif endif
    """
    if state.slippery[lake] != 1:
        items = create_list(state, LIST_FLAT)
        items = append_item(state, items, d)
        return items
    return LAKE_OUTCOMES_TABLE[d]


def agent_move_draw_taken(state: State, agent: int, intended: int) -> int:
    """The draw taken of Agent::move  (lake.use:43)
    choice(self.lake.outcomes(intended))
    """
    value = lake_outcomes(state, LAKE, intended)
    if get_size(state, value) == 0:
        raise_error(state, ERROR_AGENT_MOVE_DRAW_TAKEN, 0.0)
    sample = get_item(state, value, sample_index(state, get_size(state, value)))
    return sample


def agent_move(state: State, agent: int, intended: int, taken: int) -> int:
    """The effect of Agent::move.

    post moved  (lake.use:77)
        tile = tile@pre.toward(taken)
    """
    tile_pre = state.tile[agent]
    tile = TILE_TOWARD[tile_pre * 4 + taken]
    if state.tile[agent] != tile:
        write_int(state, TILE + agent, tile)
    return 0


def agent_fell_in(state: State, agent: int) -> bool:
    """Agent::fellIn()  (lake.use:51)
    tile.surface = Surface::hole
    """
    return TILE_SURFACE[state.tile[agent]] == SURFACE_HOLE
