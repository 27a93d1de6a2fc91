"""Record and report assumptions: what umlrl adds to an incomplete model so that it can run."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from enum import StrEnum

from ..storage.errors import ModelError
from ..storage.text import format_count

MAX_LISTED_PER_KIND = 5


class AssumptionKind(StrEnum):
    """The kinds of assumption, with the values that JSON and `assume` in a marks file use."""

    OUTPUT = "output"
    INPUT = "input"
    ATTRIBUTE = "attribute"
    ACTIVITY = "activity"
    NONDETERMINISM = "nondeterminism"
    INITIAL_STATE = "initial-state"
    TRIGGER = "trigger"
    DELAY = "delay"
    REPAIR = "repair"
    OMISSION = "omission"
    ARGUMENT = "argument"
    STRING = "string"
    POOL = "pool"
    VALUE = "value"
    ACTION = "action"
    INSTANCE = "instance"
    TASK = "task"


ASSUMPTION_DESCRIPTIONS = {
    AssumptionKind.OUTPUT: "calls of code outside the model, which change no variable",
    AssumptionKind.INPUT: "values that the model reads and the plant resamples at every tick",
    AssumptionKind.ATTRIBUTE: "attributes that are inferred from the code that assigns them",
    AssumptionKind.ACTIVITY: "do-activities that complete at a random time",
    AssumptionKind.NONDETERMINISM: "conflicting transitions, of which the plant picks one",
    AssumptionKind.INITIAL_STATE: "regions whose initial state is inferred",
    AssumptionKind.TRIGGER: "triggers whose name or effect is inferred",
    AssumptionKind.DELAY: "time events whose delay is inferred",
    AssumptionKind.REPAIR: "ill-formed elements that get their nearest well-formed reading",
    AssumptionKind.OMISSION: "elements that cannot run and are left out",
    AssumptionKind.ARGUMENT: "arguments whose values are inferred",
    AssumptionKind.STRING: "String attributes that take the model's literals as values",
    AssumptionKind.POOL: "classes whose pool size is inferred",
    AssumptionKind.VALUE: "attributes whose value or range is inferred",
    AssumptionKind.ACTION: "attributes and links that the agent sets, since no operation does",
    AssumptionKind.INSTANCE: "a default instance in which the state can change",
    AssumptionKind.TASK: "episodes that run to the horizon, since no state breaks an invariant",
}


@dataclass(frozen=True)
class AssumptionRecord:
    """An unconfirmed assumption, as `check --json` and a package's `process.json` hold it."""

    kind: str
    element: str
    file: str
    line: int
    message: str


def group_assumptions(records: Iterable[AssumptionRecord]) -> dict[str, list[AssumptionRecord]]:
    """Group `records` under the heading of their kind, in the order of `AssumptionKind`."""
    groups: dict[str, list[AssumptionRecord]] = {kind: [] for kind in AssumptionKind}
    for record in records:
        groups[record.kind].append(record)
    return {
        f"{kind} ({len(group):,}): {ASSUMPTION_DESCRIPTIONS[AssumptionKind(kind)]}": group
        for kind, group in groups.items()
        if group
    }


def format_assumptions(records: Sequence[AssumptionRecord]) -> str:
    """Summarize `records` by kind, with the first few messages of each kind."""
    lines = []
    for heading, group in group_assumptions(records).items():
        lines.append(f"  {heading}")
        lines += [f"    line {x.line}: {x.message}" for x in group[:MAX_LISTED_PER_KIND]]
        if (remaining_count := len(group) - MAX_LISTED_PER_KIND) > 0:
            lines.append(f"    and {remaining_count:,} more")
    return "\n".join(lines)


def require_confirmed(records: Sequence[AssumptionRecord], purpose: str) -> None:
    """Raise ModelError if there are `records`. `purpose` completes the words "Cannot ..."."""
    if records:
        count = format_count(len(records), "unconfirmed assumption")
        raise ModelError(
            f"Cannot {purpose}: the model has {count}.\n{format_assumptions(records)}\n"
            "Run `umlrl init --update` on the model, and review them in its marks file. "
            "Then generate any package again."
        )
