"""The result of `verify`, as plain data and as text."""

from collections.abc import Iterator
from dataclasses import dataclass
from textwrap import indent
from typing import Literal

from ..envs.trace import Trace
from ..policies.statistics_tables import build_tables
from ..storage.text import format_count
from .exact_statistics import ExactStatistics

type FindingSeverity = Literal["problem", "note"]

FINDING_KINDS: dict[str, tuple[FindingSeverity, str, str]] = {
    "unrecoverable": ("problem", "triggered state", "No safe state can be reached from {}."),
    "uncertain": ("problem", "triggered state", "No policy is sure to recover from {}."),
    "doomed": ("problem", "state", "Every policy fails from {}."),
    "unavoidable": ("problem", "state", "Every policy risks a failure from {}."),
    "dead_end": ("problem", "state", "No action or event leads out of {}."),
    "fails_after_success": ("problem", "safe state", "The plant can go on to fail from {}."),
    "too_risky": ("problem", "state", "The controller stops in {}, as recovery is too risky."),
    "seeks_failure": (
        "problem",
        "state",
        "The controller risks a failure in {} because going on costs more: "
        "give @Task a lower `failure`.",
    ),
    "too_large": (
        "problem",
        "state",
        "The controller cannot enumerate {}: verify and run a policy from `solve -o`.",
    ),
    "degraded": ("note", "state", "The controller gives up a soft goal in {}."),
    "overruled": ("note", "state", "The controller overrules or completes the policy in {}."),
    "risky": ("note", "state", "Some action risks an avoidable failure in {}; see --shield."),
    "never_valid": ("note", "action", "No reachable state allows {}."),
    "no_effect": ("note", "action", "Nothing is ever changed or earned by {}."),
    "never_best": ("note", "action", "No optimal policy takes {}."),
    "never_reached": ("note", "variable", "Some states or values are never reached by {}."),
    "never_binding": ("note", "invariant", "No state is triggered, and no action masked, by {}."),
}
"""For each kind of finding, its severity, the noun that it counts, and its title."""

NO_STATISTICS_REASON = (
    'With objective="horizon" a policy depends on the steps left, so its outcomes are not '
    "verified. `evaluate` estimates them."
)

MAX_PRINTED_DETAILS = 12
"""The text form shows this many of a finding's details, and the data has all of them."""


@dataclass(frozen=True)
class Finding:
    """One hazard or unused element of a model, and the number of states or elements it affects."""

    kind: str
    severity: FindingSeverity
    title: str
    count: int
    details: dict[str, str]
    """A phrase for each invariant, action or variable that the finding concerns."""
    trace: Trace | None
    """A shortest path to an example. A finding about what never happens has none."""
    reached_after: int
    """The number of steps of `trace` that lead to the example. Any others lead on to a failure."""

    @classmethod
    def from_kind(
        cls,
        kind: str,
        count: int,
        details: dict[str, str],
        trace: Trace | None = None,
        reached_after: int = 0,
    ) -> Finding:
        """Create a finding with the severity and the title that FINDING_KINDS has for `kind`."""
        severity, noun, title = FINDING_KINDS[kind]
        title = title.format(format_count(count, noun))
        return cls(kind, severity, title, count, details, trace, reached_after)

    def __str__(self) -> str:
        lines = [f"{name}: {text}" if text else name for name, text in self.details.items()]
        if len(lines) > MAX_PRINTED_DETAILS:
            lines[MAX_PRINTED_DETAILS:] = [f"and {len(lines) - MAX_PRINTED_DETAILS:,} more"]
        if self.trace:
            position = f"after step {self.reached_after}" if self.reached_after else "at the start"
            lines.append(_format_trace(f"The nearest is {position}:", self.trace))
        return "\n".join(
            [f"{self.severity}: {self.title}", *(indent(line, "  ") for line in lines)]
        )


@dataclass(frozen=True)
class VerificationResult:
    """A model's findings and exact statistics. `dataclasses.asdict` converts it for JSON."""

    states: int
    triggered: int
    findings: list[Finding]
    policy: ExactStatistics | None
    """Those of the given policy alone, as `evaluate` runs it; by default, of the controller."""
    controller: ExactStatistics | None
    """Those of the decision function that `run` and the exports use.

    Both are None under the objective "horizon", which has no decision function.
    """

    @property
    def problems(self) -> list[Finding]:
        """The findings whose severity is "problem"."""
        return [finding for finding in self.findings if finding.severity == "problem"]

    def __str__(self) -> str:
        return "\n\n".join(self._format_paragraphs())

    def _format_paragraphs(self) -> Iterator[str]:
        size = f"{format_count(self.states, 'reachable state')}, {self.triggered:,} triggered"
        yield f"{size}: {format_count(len(self.problems), 'problem')}."
        yield from map(str, self.findings)
        if self.controller is None or self.policy is None:
            yield NO_STATISTICS_REASON
            return
        yield from _format_statistics(self.controller, "the controller")
        if any(finding.kind == "overruled" for finding in self.findings):
            yield from _format_statistics(self.policy, "the policy by itself")


def _format_statistics(statistics: ExactStatistics, subject: str) -> Iterator[str]:
    yield "\n".join(_format_outcomes(statistics, subject))
    yield from (indent(str(table), "  ") for table in build_tables(statistics))


def _format_outcomes(statistics: ExactStatistics, subject: str) -> Iterator[str]:
    yield f"Under {subject}, up to the horizon:"
    endings = ("success",) * statistics.has_success + ("failure", "truncated")
    for name in endings + ("stopped",) * bool(statistics.stopped):
        probability = getattr(statistics, name)
        # A small probability must not print as 0, and only that of a failure needs its digits.
        small_text = f"{100 * probability:.2g}%" if name == "failure" else "<0.0001%"
        yield f"  {name:<10} {small_text if 0 < probability < 1e-6 else format(probability, '.4%')}"
    yield f"  {'steps':<10} {statistics.steps:.4f}"
    if statistics.unknown_steps:
        yield (
            f"  In {statistics.unknown_steps:.3g} steps of an episode it names no valid action, "
            "and the first is taken."
        )
    if statistics.trace:
        yield indent(_format_trace("A shortest failure:", statistics.trace), "  ")


def _format_trace(heading: str, trace: Trace) -> str:
    return f"{heading}\n{indent(str(trace), '  ')}"
