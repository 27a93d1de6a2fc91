"""Count the states in which an export does not simply follow its policy to a safe state."""

from dataclasses import asdict, dataclass
from typing import Self

from umlrl.runtime.decisions.table import DecisionTable
from umlrl.runtime.storage.text import format_count

_PHRASES = {
    "stopped": "stops in",
    "degraded": "is degraded in",
    "overruled": "overrules the given policy in",
}


@dataclass(frozen=True)
class Interventions:
    """The numbers of states in which the controller stops, degrades or overrules a policy."""

    stopped: int = 0
    degraded: int = 0
    overruled: int = 0

    @classmethod
    def from_table(cls, table: DecisionTable) -> Self:
        """Count the interventions in the states of `table`."""
        flags = table.find_states("stopped"), table.find_states("degraded"), table.overruled
        return cls(*(int(states.sum()) for states in flags))

    def format_summary(self) -> str:
        """Return a sentence with the counts that are not 0, or "" if there are none."""
        counts = {_PHRASES[name]: count for name, count in asdict(self).items() if count}
        clauses = [f"{phrase} {format_count(count, 'state')}" for phrase, count in counts.items()]
        return f"It {'; it '.join(clauses)}." if clauses else ""
