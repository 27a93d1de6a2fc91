"""Prints the healing study's results, with the paper's measures and tests.

This is a separate module, since an edit of the trials' module invalidates their saved results.
"""

from collections import Counter
from typing import Any

import numpy as np
from scipy import stats

Rows = list[dict[str, Any]]
METHODS = ("forgetting", "fine-tuning")
GROUPS = {
    "both": (True, True),
    "only forgetting": (True, False),
    "only fine-tuning": (False, True),
    "neither": (False, False),
}


def print_tables(rows: Rows) -> None:
    pairs = [row for row in rows if "left out" not in row]
    print(f"{len(pairs)} pairs of the grid's 540.")
    left_out = Counter((r["name"], r["agent"], r["left out"]) for r in rows if "left out" in r)
    for (name, agent, reason), count in left_out.items():
        print(f"Left out: {count} of {name} with {agent}, since {reason}.")
    parts: dict[str, Rows] = {}
    for row in pairs:
        parts.setdefault(f"{row['name']} {row['agent']}", []).append(row)
    parts["all"] = pairs

    print("\nPairs healed, and the sign test of those that only one method healed:\n")
    print_row("", "pairs", *GROUPS, "p", is_header=True)
    for name, part in parts.items():
        counts = [len(select_group(part, group)) for group in GROUPS]
        p = stats.binomtest(counts[1], counts[1] + counts[2]).pvalue if any(counts[1:3]) else 1.0
        print_row(name, len(part), *counts, f"{p:.2g}")

    print("\nForgetting's gain over fine-tuning, with Wilcoxon's p and Vargha and Delaney's A12.")
    print("A gain above 0, or an A12 above 0.5, speaks for forgetting.\n")
    columns = {
        "fewer episodes, both healed": ("both", "episodes", -1),
        "less CPU time, both healed": ("both", "seconds", -1),
        "more reward, both healed": ("both", "total_reward", 1),
        "more reward, neither healed": ("neither", "total_reward", 1),
    }
    print_row("", *columns, is_header=True)
    for name, part in parts.items():
        print_row(
            name,
            *(
                format_gain(select_group(part, group), *arguments)
                for group, *arguments in columns.values()
            ),
        )


def select_group(rows: Rows, group: str) -> Rows:
    return [row for row in rows if tuple(row[m]["is_healed"] for m in METHODS) == GROUPS[group]]


def format_gain(rows: Rows, measure: str, sign: int) -> str:
    """Return the paper's relative change of the means, and its two tests."""
    if not rows:
        return ""
    forgetting, tuning = (sign * np.array([row[m][measure] for row in rows]) for m in METHODS)
    ratio = (forgetting - tuning).mean() / (abs(tuning).mean() or 1)
    p = stats.wilcoxon(forgetting, tuning).pvalue if (forgetting != tuning).any() else 1.0
    a12 = stats.mannwhitneyu(forgetting, tuning).statistic / len(rows) ** 2
    return f"{ratio:+.1%} (p {p:.2g}, A12 {a12:.2f})"


def print_row(*cells: object, is_header: bool = False) -> None:
    print(f"| {' | '.join(map(str, cells))} |" + ("\n" + "| --- " * len(cells) + "|") * is_header)
