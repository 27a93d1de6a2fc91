"""Reproduces the study of the paper on uncertain advice, and takes it to Q-learning.

    python benchmarks/advice.py [paper] [beyond] [--runs 200] [-o DIR]

`paper` prints Table III and the two-advisor runs of "Complex Model Transformations by Reinforcement
Learning with Uncertain Human Guidance", and writes its plots and t-tests. Where the published
figures lie beside this checkout, each cell is compared with them by z = (ours - theirs) /
(sd * sqrt(1/30 + 1/runs)); the exit code is 1 unless every |z| <= 4 and the sum of z**2 <= 50.
"""

import argparse
import csv
import itertools
import re
import sys
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from timing import MODELS

from umlrl.advice.weights import Advice
from umlrl.api import load_advice, load_plant
from umlrl.runtime.agents import Settings, train
from umlrl.runtime.agents.tabular_trainer import TabularTrainer
from umlrl.runtime.core.plant import Plant
from umlrl.runtime.policies.intervals import estimate_mean
from umlrl.runtime.solver import solve

LAKE, FESTO = MODELS / "lake" / "lake.use", MODELS / "festo" / "festo.use"
PUBLISHED = MODELS.parent.parent / "shared" / "data" / "advice" / "reference_1000runs.csv"

EPISODES = 10_000
PAPER = Settings("policy-gradient", episodes=EPISODES, alpha=0.9, gamma=1.0)
CHECKPOINTS = np.unique(np.geomspace(1, EPISODES, 25).round().astype(int)).tolist()
UNCERTAINTIES = (0, 0.2, 0.4, 0.6, 0.8)
SOURCES = {
    "oracle_all": "Oracle, 100%",
    "oracle_holes_goal": "Oracle, 20%",
    "human10": "Human, 10%",
    "human5": "Human, 5%",
}
PAIRS = {"Sequential": ("topleft", "bottomright"), "Parallel": ("topright", "bottomleft")}


def load_lake_advice(*names: str, uncertainty: float | None = None) -> Advice:
    files = [LAKE.with_name("advice") / f"{name}.txt" for name in names]
    return load_advice(files, LAKE, uncertainty=uncertainty)


def reproduce_paper(runs: int, directory: Path) -> bool:
    cells: dict[str, Advice | None] = {"unadvised": None}
    for name, u in itertools.product(SOURCES, UNCERTAINTIES):
        cells[f"{name}@{u}"] = load_lake_advice(name, uncertainty=u)
    for quota, (kind, corners) in itertools.product((10, 5), PAIRS.items()):
        cells[f"coop{quota}{kind}"] = load_lake_advice(*(f"coop{quota}_{item}" for item in corners))
    published = {}
    if PUBLISHED.exists():
        rows = csv.DictReader(PUBLISHED.read_text().splitlines())
        published = {row["config"]: float(row["published"]) for row in rows}
    else:
        print("The published figures are not beside this checkout, so nothing is compared.")
    print(f"Total reward in {EPISODES:,} episodes, over {runs} runs\n")
    print("| advice | umlrl | sd | published | z |\n" + "| --- " * 5 + "|")
    plant, curves, scores = load_plant(LAKE), {}, {}
    for index, (name, advice) in enumerate(cells.items()):
        seeds = range(index * runs, (index + 1) * runs)
        curves[name] = np.array(
            [compute_curve(plant, replace(PAPER, seed=s), advice) for s in seeds]
        )
        totals, published_total = curves[name][:, -1], published.get(name, np.nan)
        mean, sd = totals.mean(), totals.std(ddof=1)
        scores[name] = (mean - published_total) / (sd * np.sqrt(1 / 30 + 1 / runs))
        print(
            f"| {name} | {mean:,.1f} | {sd:,.0f} | {published_total:,.1f} | {scores[name]:.2f} |",
            flush=True,
        )
    directory.mkdir(parents=True, exist_ok=True)
    write_t_tests({name: item[:, -1] for name, item in curves.items()}, directory / "t-tests.csv")
    write_plots(
        {name: item.mean(axis=0) for name, item in curves.items()}, directory / "rewards.png"
    )
    print(f"\nThe plots and t-tests are in {directory}.")
    if not published:
        return True
    squares = sum(z * z for name, z in scores.items() if not name.startswith("coop"))
    largest = max(map(abs, scores.values()))
    print(f"The largest |z| is {largest:.2f}, and may be 4.")
    print(f"The sum of z**2 over Table III is {squares:.1f}, and may be 50.")
    return bool(largest <= 4 and squares <= 50)


def compute_curve(plant: Plant, settings: Settings, advice: Advice | None) -> list[float]:
    """Return the total reward after each number of episodes in CHECKPOINTS."""
    trainer, totals = TabularTrainer(plant, settings), []
    if advice:
        trainer.advise(advice)
    for trainer.learner.max_episodes in CHECKPOINTS:
        trainer.run(EPISODES * plant.metadata.task.horizon)
        totals.append(trainer.learner.total_reward)
    return totals


def write_t_tests(totals: dict[str, Any], path: Path) -> None:
    """Compare each two ways of advising at each uncertainty, by Welch's test."""
    from scipy.stats import ttest_ind

    groups = [["unadvised", *(f"{name}@{u}" for name in SOURCES)] for u in UNCERTAINTIES]
    groups.append(["unadvised", *(name for name in totals if name.startswith("coop"))])
    with path.open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["one", "other", "t", "p"])
        for group in groups:
            for one, other in itertools.combinations(group, 2):
                test = ttest_ind(totals[one], totals[other], equal_var=False)
                writer.writerow([one, other, f"{test.statistic:.2f}", f"{test.pvalue:.2g}"])


def write_plots(means: dict[str, Any], path: Path) -> None:
    from matplotlib.figure import Figure

    panels = {title: [f"{name}@{u}" for u in UNCERTAINTIES] for name, title in SOURCES.items()}
    panels["Two humans"] = [name for name in means if name.startswith("coop")]
    figure = Figure(figsize=(18, 7), layout="constrained")
    grid = figure.subplots(2, len(panels), sharex=True, sharey="row")
    for row, scale in zip(grid, ("linear", "log"), strict=True):
        row[0].set(ylabel="mean cumulative reward", yscale=scale)
        for axes, (title, names) in zip(row, panels.items(), strict=True):
            for name in names:
                axes.plot(CHECKPOINTS, means[name], label=re.sub(r".*@", "u = ", name))
            axes.plot(CHECKPOINTS, means["unadvised"], "k--", label="unadvised")
            axes.set(title=title, xlabel="episodes")
            axes.legend()
    figure.savefig(path, dpi=90)


def study_q_learning(runs: int, _directory: Path) -> bool:
    with tempfile.TemporaryDirectory() as directory:
        wrong = Path(directory, "wrong.txt")
        right = (LAKE.with_name("advice") / "oracle_all.txt").read_text()
        wrong.write_text(re.sub(r", ([-+]?\d)", lambda match: f", {-int(match[1])}", right))
        advice_by_name = {"none": None} | {
            name: load_lake_advice(name, uncertainty=0.4) for name in SOURCES
        }
        advice_by_name["oracle_all, reversed"] = load_advice(wrong, LAKE, uncertainty=0.4)
    print_study("the lake", load_plant(LAKE), advice_by_name, runs, episodes=EPISODES)
    slippery = load_plant(LAKE, parameters={"lake.slippery": True})
    print_study("the slippery lake", slippery, advice_by_name, min(runs, 10), episodes=200_000)
    advice_by_name = {
        "none": None,
        "festo.advice": load_advice(FESTO.with_suffix(".advice"), FESTO),
    }
    for steps in (100_000, 1_000_000):
        print_study("FESTO", load_plant(FESTO), advice_by_name, min(runs, 10), steps=steps)
    return True


def print_study(
    title: str, plant: Plant, advice_by_name: dict[str, Any], runs: int, **length: int
) -> None:
    [(unit, count)], solution = length.items(), solve(plant)
    print(f"\nDefault Q-learning on {title}: {count:,} {unit}, {runs} runs\n")
    print("| advice | total reward | episodes with no success | of optimal | at convergence |")
    print("| --- " * 5 + "|")
    for name, advice in advice_by_name.items():
        policies = [train(plant, seed, advice=advice, **length) for seed in range(runs)]
        total = estimate_mean([item.training.total_reward for item in policies])
        failed = np.mean([item.training.episodes - item.training.successes for item in policies])
        value = np.mean([solution.mean_value_of(item) for item in policies])
        converged = solution.mean_value_of(train(plant, advice=advice))
        shares = (f"{solution.compute_closeness(item):.1%}" for item in (value, converged))
        print(f"| {name} | {total:,.0f} | {failed:,.1f} | {' | '.join(shares)} |", flush=True)


STUDIES = {"paper": reproduce_paper, "beyond": study_q_learning}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("studies", nargs="*", metavar="|".join(STUDIES))
    parser.add_argument("--runs", type=int, default=200)
    parser.add_argument("-o", "--output", type=Path, default=Path("build", "advice"))
    arguments = parser.parse_args()
    passed = [
        STUDIES[name](arguments.runs, arguments.output) for name in arguments.studies or STUDIES
    ]
    sys.exit(not all(passed))
