"""Schedule a plant's ticks on a SimPy clock, which other processes may share."""

import simpy
from simpy.events import NORMAL, EventPriority

_LOWEST_PRIORITY = EventPriority(NORMAL + 1)


class TickEvent(simpy.Event):
    """The end of a step after `seconds`. It follows all other events that are due at that time."""

    def __init__(self, clock: simpy.Environment, seconds: float) -> None:
        super().__init__(clock)
        self._ok, self._value = True, None
        # Rounded, so that eight ticks of 0.1 don't end just before a process that waits for 0.8.
        due = float(f"{clock.now + seconds:.15g}")
        clock.schedule(self, _LOWEST_PRIORITY, due - clock.now)


def advance_clock(clock: simpy.Environment, seconds: float) -> None:
    """Run the processes of `clock` for `seconds`."""
    tick = TickEvent(clock, seconds)
    while not tick.processed:
        clock.step()


def resynchronize_clock(clock: simpy.Environment) -> None:
    """Restart a real-time clock's pacing, so that a pause before an episode is not a delay."""
    if isinstance(clock, simpy.RealtimeEnvironment):
        clock.env_start = clock.now
        clock.sync()
