"""The classes into which the decision function puts states, and the status of each."""

from enum import IntEnum
from typing import Literal

type Status = Literal["monitoring", "reconfiguring", "degraded", "stopped"]

NO_ACTION = "noAction"
STATUSES: tuple[Status, ...] = ("monitoring", "reconfiguring", "degraded", "stopped")


class Verdict(IntEnum):
    """Knowledge bases store these values. Those from UNRECOVERABLE on stop the plant."""

    MONITORING = 1
    RECONFIGURING = 2
    DEGRADED = 3
    UNRECOVERABLE = 4
    """No safe state can be reached."""
    RISKS_FAILURE = 5
    """Every path to a safe state is worse than waiting, because of its risk of failure."""
    RISKS_VIOLATION = 6
    """Every path to a safe state has an action that is likely to violate an invariant."""
    FAILED = 7

    @property
    def status(self) -> Status:
        """The status that the controller reports for this verdict."""
        return STATUSES[min(self, Verdict.UNRECOVERABLE) - 1]
