"""Format `PolicyStatistics` as tables, which the commands print and the report shows."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from ..storage.text import format_count
from .intervals import IntervalEstimate
from .statistics import PolicyStatistics, RecoveryStatistics, ViolationStatistics

MAX_ROWS = 10

type Statistic = IntervalEstimate | float


@dataclass(frozen=True)
class StatisticsTable:
    """A table of formatted cells, whose `str` is aligned plain text."""

    headers: list[str]
    rows: list[list[str]]
    footnote: str = ""

    def __str__(self) -> str:
        lines = align_cells([self.headers, *self.rows] if self.rows else [])
        return "\n".join(filter(None, [*lines, self.footnote]))


def align_cells(rows: Sequence[Sequence[str]]) -> list[str]:
    """Return a line for each of `rows`, with its cells left-aligned in columns."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths, strict=True)).rstrip() for row in rows]


def build_tables(
    statistics: PolicyStatistics[Any], max_rows: int = MAX_ROWS
) -> list[StatisticsTable]:
    """Return the tables that have content. Each shows its `max_rows` largest entries."""
    tables = [
        _tabulate_invariants(statistics.invariants, max_rows),
        StatisticsTable(["recovery", ""], list(_list_recovery_rows(statistics.recovery))),
        _tabulate_reward_parts(statistics.reward_parts, max_rows),
    ]
    return [table for table in tables if table.rows or table.footnote]


def _format_share(share: Statistic) -> str:
    """Format a share as a percentage, which is 0% or 100% only if the share is."""
    return _format_statistic(share, _format_percentage)


def _format_percentage(share: float) -> str:
    if 0 < share < 1e-4:
        return f"{100 * share:.2g}%" if share >= 1e-6 else "<0.0001%"
    return ">99.99%" if 1e-12 < 1 - share < 1e-4 else f"{share:.2%}"


def _format_number(number: float) -> str:
    return f"{number:,.0f}" if abs(number) >= 1000 else f"{number:.4g}"


def _format_statistic(value: Statistic, formatter: Callable[[float], str] = _format_number) -> str:
    text = formatter(_get_mean(value))
    if not isinstance(value, IntervalEstimate) or value.low is None or value.high is None:
        return text
    low, high = formatter(value.low), formatter(value.high)
    return text if low == high else f"{text} ({low} to {high})"


def _get_mean(statistic: Statistic) -> float:
    return statistic.mean if isinstance(statistic, IntervalEstimate) else statistic


def _tabulate_invariants(
    invariants: dict[str, ViolationStatistics[Any]], max_rows: int
) -> StatisticsTable:
    def get_severity(name: str) -> tuple[float, float]:
        violations = invariants[name]
        return _get_mean(violations.time_share), _get_mean(violations.episode_probability)

    violated = sorted(
        (name for name in invariants if any(get_severity(name))), key=get_severity, reverse=True
    )
    rows = [
        [name, *map(_format_share, vars(invariants[name]).values())] for name in violated[:max_rows]
    ]
    notes = []
    if hidden_count := len(violated) - len(rows):
        notes.append(f"{hidden_count:,} more are violated, none for more of the time.")
    if intact := [invariants[name] for name in invariants.keys() - violated]:
        subject = format_count(len(intact), "other invariant" if violated else "invariant")
        probability, note = intact[0].episode_probability, f"No step violates {subject}"
        if isinstance(probability, IntervalEstimate) and probability.high is not None:
            note = (
                f"No sampled step violates {subject} "
                f"(up to {_format_percentage(probability.high)} of episodes may)"
            )
        notes.append(f"{note}.")
    headers = ["invariant", "time violated", "episodes with a violation"]
    return StatisticsTable(headers, rows, " ".join(notes))


def _list_recovery_rows(recovery: RecoveryStatistics[Any] | None) -> Iterator[list[str]]:
    if recovery is None:
        return
    yield ["triggers per episode", _format_statistic(recovery.triggers_per_episode)]
    if recovery.mean_seconds is None:
        yield ["mean time", "no trigger ends in a safe state"]
    else:
        yield ["mean time", f"{_format_statistic(recovery.mean_seconds)} s"]
    if recovery.is_unbounded:
        yield ["worst time", "unbounded"]
    elif recovery.worst_seconds is not None:
        label = "longest sampled" if recovery.is_unbounded is None else "worst time"
        yield [label, f"{_format_number(recovery.worst_seconds)} s"]
    for label, share in (
        ("ends in a failure", recovery.failure_share),
        ("not over at the horizon", recovery.truncated_share),
    ):
        if _get_mean(share):
            yield [label, f"{_format_share(share)} of triggers"]


def _tabulate_reward_parts(parts: dict[str, Statistic], max_rows: int) -> StatisticsTable:
    sizes = {name: size for name, statistic in parts.items() if (size := abs(_get_mean(statistic)))}
    names = sorted(sizes, key=lambda name: -sizes[name])
    rows = [[name, _format_statistic(parts[name])] for name in names[:max_rows]]
    if others := names[max_rows:]:
        total = sum(_get_mean(parts[name]) for name in others)
        rows.append([format_count(len(others), "other part"), _format_number(total)])
    return StatisticsTable(["reward part", "per step"], rows)
