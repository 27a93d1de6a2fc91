"""Times workloads side by side.

Their rounds are interleaved on one core, so that a busy machine slows them equally, and each gets
the rate of its best round. Time is the CPU time of the process, over all its threads.
"""

import os
import platform
import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

MODELS = Path(__file__).parent.parent / "models"

Workload = Callable[[], int]
"""Runs one round, and returns the number of operations in it."""


@dataclass(frozen=True)
class ComparisonRow:
    """The rates of umlrl and of a peer, in operations per second."""

    work: str
    rate: float
    peer_name: str
    peer_rate: float
    target: float
    """The target ratio of `rate` to `peer_rate`."""

    def __str__(self) -> str:
        ratio = self.rate / self.peer_rate
        verdict = f"{self.target:g}x" + ("" if ratio >= self.target else ", missed")
        cells = self.work, format_rate(self.rate), self.peer_name, format_rate(self.peer_rate)
        return f"| {' | '.join(cells)} | {ratio:.1f}x | {verdict} |"


def use_one_core() -> None:
    """Pin this process to one core. Call it before any library starts its threads."""
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})


def measure_rates(workloads: Mapping[str, Workload], rounds: int = 15) -> dict[str, float]:
    """Return each workload's best rate, after a warm-up round in which it may compile."""
    for work in workloads.values():
        work()
    rates = dict.fromkeys(workloads, 0.0)
    for _ in range(rounds):
        for name, work in workloads.items():
            start_time = time.process_time()
            count = work()
            rates[name] = max(rates[name], count / (time.process_time() - start_time))
    return rates


def compare_rates(
    work: str, workload: Workload, peers: Mapping[str, Workload], target: float, rounds: int = 15
) -> list[ComparisonRow]:
    """Time umlrl's `workload` and those of the `peers`, and return a row for each peer."""
    rates = measure_rates({"umlrl": workload, **peers}, rounds)
    return [ComparisonRow(work, rates["umlrl"], name, rates[name], target) for name in peers]


def format_rate(rate: float) -> str:
    scale, prefix = (1e6, "M") if rate >= 1e6 else (1e3, "k") if rate >= 1e3 else (1.0, "")
    return f"{rate / scale:.3g} {prefix}/s"


def print_table(rows: Iterable[ComparisonRow]) -> None:
    """Print each of `rows` as a line of a Markdown table, as soon as it is measured."""
    print(f"Python {platform.python_version()} on {platform.machine()}, one core\n")
    print("| work | umlrl | peer | its rate | ratio | target |\n" + "| --- " * 6 + "|")
    for row in rows:
        print(row, flush=True)
