"""The factory of "Ensemble-based modeling abstractions for modern self-optimizing systems".

It runs models/factory for three weeks with training after each, and holds the rigid and the learned
rule to figures that were worked out without umlrl. It exits with 1 unless all of them match.
"""

import argparse
import runpy
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from timing import MODELS, use_one_core

from umlrl.api import load_plant
from umlrl.runtime.core.estimates import Estimates
from umlrl.runtime.core.stepper import COMMAND_RESET, COMMAND_STEP
from umlrl.runtime.core.support.predictions import predict_estimate
from umlrl.runtime.envs.vector_environment import VectorEnvironment
from umlrl.runtime.estimates.trainer import EstimateTrainer
from umlrl.runtime.jit.engine import create_engine

FACTORY = MODELS / "factory" / "factory.use"
START, WALKS, WORKERS = 30, np.array([7, 16, 14]), 100
DAYS = {"weekday": 1, "weekend": 6}
NAMES = [
    [f"worker{n}_{i + 1}" for i in range(WORKERS)]
    + [f"standby{n}_{i + 1}" for i in range(WORKERS // 2)]
    for n in (1, 2, 3)
]

KNOWN = {
    ("rigid", "weekday"): (11.0, 278),
    ("rigid", "weekend"): (10.0, 275),
    ("learned", "weekday"): (0.0, 22),
    ("learned", "weekend"): (0.0, 45),
}
"""Standbys and lateness per shift at 10% late, from 3,000 days of another independent model."""
KNOWN_DAYS, ROUNDING = 3000, np.array([0.05, 0.5])
SIGMAS = 4
TARGET_SECONDS = 15


@dataclass
class Weeks:
    days: np.ndarray
    """Standbys and lateness for each of the 21 days."""
    trained: list[Estimates]


def compute_measures(arrivals: np.ndarray) -> np.ndarray:
    """Average over the shifts the standbys, and the squared offset of the last arrival.

    `arrivals` has the minute for each day, shift and person, or NaN for those who stay away.
    """
    standbys = np.isfinite(arrivals[..., WORKERS:]).sum(axis=-1)
    lateness = (np.nanmax(arrivals, axis=-1) - START) ** 2
    return np.stack([standbys.mean(axis=-1), lateness.mean(axis=-1)], axis=-1)


def run_three_weeks(plant, seed: int = 0, measured: bool = True) -> Weeks:
    trainer, arrivals, trained = EstimateTrainer(plant, seed), [], []
    for _ in range(3):
        for day in range(1, 8):
            trainer.run_episode({"site.day": day})
            if measured:
                state = trainer.state
                arrivals.append([[get_arrival(state, name) for name in shift] for shift in NAMES])
        trained.append(trainer.fit_estimates())
    return Weeks(compute_measures(np.array(arrivals)) if measured else np.empty(0), trained)


def get_arrival(state, name: str) -> float:
    return state[f"{name}.due"] if state[f"{name}.stage"] in ("equipped", "atWork") else np.nan


def simulate_days(plant, day: int, count: int, minutes: int = 50) -> tuple[np.ndarray, np.ndarray]:
    """Return the measures and the return of `count` simulated days."""
    envs = VectorEnvironment(plant, count, horizon=minutes)
    envs.reset(seed=1000 * day, options={"state": {"site.day": day}})
    returns = np.zeros(count)
    for _ in range(minutes):
        observations, rewards, *_ = envs.step(np.zeros(count, int))
        returns += rewards
    index = {name: i for i, name in enumerate(envs.observation_names)}

    def get_column(feature: str) -> np.ndarray:
        return observations[:, [[index[f"{name}.{feature}"] for name in shift] for shift in NAMES]]

    comes = get_column("stage=equipped") + get_column("stage=atWork") > 0
    return compute_measures(np.where(comes, get_column("due"), np.nan)), returns


def sample_gate_times(late: float, day: int, shape: tuple[int, ...], rng) -> np.ndarray:
    buses = (0, 15) if day > 5 else (6, 12)
    bus = np.where(rng.random(shape) < late, buses[1], buses[0])
    return bus + np.floor(rng.exponential(1, shape) + 0.5) + 3


def simulate_reference(late: float, day: int, notice: int, count: int = 20_000) -> np.ndarray:
    """Return the same measures from the paper's description, in NumPy."""
    rng, shape = np.random.default_rng(0), (count, 3, WORKERS)
    gate, cancelling = sample_gate_times(late, day, shape, rng), START - notice
    workers = np.where(gate < cancelling, np.maximum(gate + 2, 10) + WALKS[:, None], np.nan)
    journeys = cancelling + np.floor(rng.normal(30, 2, (count, 3, WORKERS // 2)))
    is_called = np.arange(WORKERS // 2) < np.isnan(workers).sum(axis=-1, keepdims=True)
    return compute_measures(
        np.concatenate([workers, np.where(is_called, journeys, np.nan)], axis=-1)
    )


def find_ideal_notice(late: float, day: int) -> int:
    """Return the most minutes within which a worker who is outside is unlikely to arrive."""
    ticks_outside = sample_gate_times(late, day, (1_000_000,), np.random.default_rng(0)) + 1
    probabilities = {h: np.minimum(ticks_outside, h).sum() / ticks_outside.sum() for h in range(31)}
    return max(h for h, chance in probabilities.items() if chance <= 0.5)


def get_probabilities(plant) -> np.ndarray:
    """Return the estimate for each day of the week and each horizon from 1 to 30."""
    s, table = plant.create_state(), np.empty((7, 30))
    for day, horizon in np.ndindex(table.shape):
        np.asarray(s.estimate_inputs)[:3] = day >= 5, 0, horizon + 1
        table[day, horizon] = predict_estimate(s, 0)
    return table


def compare_rules(plant, late: float, count: int, directory: Path | None) -> bool:
    plant = plant.with_parameters({"site.lateChance": late})
    weeks = run_three_weeks(plant)
    learned, matches = plant.with_estimates(weeks.trained[1]), []
    for rule, run in ("rigid", plant), ("learned", learned):
        for kind, day in DAYS.items():
            notice = expected = 16
            if rule == "learned":
                notice = (
                    np.flatnonzero(get_probabilities(learned)[day - 1] <= 0.5).max(initial=-1) + 1
                )
                expected = find_ideal_notice(late, day)
            actual, expected_days = (
                simulate_days(run, day, count)[0],
                simulate_reference(late, day, expected),
            )
            mean, spread = (
                actual.mean(axis=0),
                np.maximum(actual.std(axis=0), expected_days.std(axis=0)),
            )
            error = spread * np.sqrt(1 / count + 1 / len(expected_days))
            fits = (abs(mean - expected_days.mean(axis=0)) <= SIGMAS * error).all()
            known = KNOWN[rule, kind] if late == 0.1 else ()
            if known:
                slack = SIGMAS * spread * np.sqrt(1 / count + 1 / KNOWN_DAYS) + ROUNDING
                fits &= (abs(mean - known) <= slack).all()
            matches.append(fits)
            cells = [f"{late:.0%}", rule, kind, f"{notice} ({expected})"]
            for i, form in enumerate((".2f", ".1f")):
                cells.append(f"{mean[i]:{form}} ± {2 * spread[i] / count**0.5:{form}}")
                cells.append(
                    f"{expected_days[:, i].mean():{form}}" + (f"; {known[i]}" if known else "")
                )
            print(f"| {' | '.join(cells)} | {'yes' if fits else 'NO'} |", flush=True)
    if directory:
        plot_figures(weeks, get_probabilities(learned), late, directory)
    return all(matches)


def compare_with_absentees(plant, count: int) -> bool:
    """Let 3% never come to a shift of an hour, and count the minutes that places stay empty."""
    ends = {f"shift{n}.endTime": START + 60 for n in (1, 2, 3)}
    plant = plant.with_parameters({"site.absentChance": 0.03, "site.readsClock": True} | ends)
    rules = {
        "rigid": plant,
        "never cancelling": plant.with_parameters({"site.notice": -1000}),
        "learned": plant.with_estimates(run_three_weeks(plant, measured=False).trained[1]),
    }
    print(
        "\n| 3% absent, 10% late | rule | standbys | empty place-minutes |\n" + "| --- " * 4 + "|"
    )
    wins = []
    for kind, day in DAYS.items():
        bounds = {}
        for rule, run in rules.items():
            days, returns = simulate_days(run, day, count, START + 60)
            cost, error = -returns.mean() / 3, returns.std() / 3 / count**0.5
            bounds[rule] = cost - SIGMAS * error, cost + SIGMAS * error
            print(f"| {kind} | {rule} | {days[:, 0].mean():.2f} | {cost:.1f} ± {2 * error:.1f} |")
        _, worst = bounds.pop("learned")
        wins += [worst < best for best, _ in bounds.values()]
    print(f"\nLearning beats both others on both kinds of day: {'yes' if all(wins) else 'NO'}.")
    return all(wins)


def print_scaling() -> None:
    commands = runpy.run_path(str(FACTORY.with_name("instance.py")))["generate_commands"]
    print("\n| shifts | workers | reading (s) | kernel (s) | three weeks (s) | a step (µs) |")
    print("| --- " * 6 + "|")
    for shifts, workers in (3, 100), (3, 333), (3, 1000), (10, 100), (30, 100):
        with tempfile.TemporaryDirectory() as directory:
            instance = Path(directory, "large.soil")
            instance.write_text("\n".join(commands(shifts, workers)))
            plant, reading = time_call(load_plant, FACTORY, instance, estimates=Estimates())
        _, kernel = time_call(create_engine, plant)
        weeks, seconds = time_call(run_three_weeks, plant, 0, False)
        step = time_step(plant.with_estimates(weeks.trained[-1]))
        cells = f"{reading:.1f} | {kernel:.1f} | {seconds:.1f} | {step * 1e6:.0f}"
        print(f"| {shifts} | {shifts * workers:,} | {cells} |", flush=True)


def time_step(plant) -> float:
    engine = create_engine(plant)
    engine.set_fields(**plant.start_distribution.state_fields)

    def run_day() -> None:
        engine.run_command(COMMAND_RESET)
        for _ in range(50):
            engine.run_command(COMMAND_STEP, 0)

    return min(time_call(run_day)[1] for _ in range(20)) / 50


def time_call(work, *arguments, **settings):
    start_time = time.process_time()
    return work(*arguments, **settings), time.process_time() - start_time


def plot_figures(weeks: Weeks, table: np.ndarray, late: float, directory: Path) -> None:
    """Draw the paper's two figures."""
    from matplotlib.figure import Figure

    directory.mkdir(parents=True, exist_ok=True)
    figure = Figure((9, 4), layout="constrained")
    left, days = figure.subplots(), np.arange(1, 22)
    series = (left, "standbys per shift", "tab:blue"), (left.twinx(), "lateness", "tab:orange")
    for values, (axes, label, color) in zip(weeks.days.T, series, strict=True):
        axes.plot(days, values, "o", color=color)
        for span in np.split(days, [5, 7, 12, 14, 19]):
            mean = values[span - 1].mean()
            axes.hlines(mean, span[0] - 0.4, span[-1] + 0.4, color=color)
        axes.set_ylabel(label, color=color)
        axes.set_ylim(-0.05 * values.max(), 1.15 * values.max())
    for week in (1, 2):
        left.axvline(7 * week + 0.5, color="grey", linestyle=":")
        left.text(7 * week + 0.6, 0.95, f"training {week}", transform=left.get_xaxis_transform())
    left.set_xticks(days, list("MTWTFSS" * 3))
    left.set_title(f"Three weeks with {late:.0%} late: the rigid rule, and then the learned one")
    figure.savefig(directory / f"weeks-{late * 100:.0f}.png", dpi=120)

    figure = Figure((9, 3), layout="constrained")
    axes = figure.subplots()
    image = axes.imshow(table, cmap="RdYlGn", vmin=0, vmax=1, extent=(0.5, 30.5, 6.5, -0.5))
    axes.set_yticks(range(7), ["Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"])
    axes.set(xlabel="minutes until the shift starts", xlim=(30.5, 0.5))
    axes.set_title(f"The chance that a worker who is outside turns up in time, {late:.0%} late")
    figure.colorbar(image)
    figure.savefig(directory / f"estimate-{late * 100:.0f}.png", dpi=120)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("figures", type=Path, nargs="?", help="the directory for the figures")
    parser.add_argument("--quick", action="store_true", help="only the case of 10%% late")
    arguments = parser.parse_args()
    use_one_core()
    create_engine(load_plant(FACTORY, estimates=Estimates()))
    plant, reading = time_call(load_plant, FACTORY, estimates=Estimates())
    seconds = reading + time_call(run_three_weeks, plant)[1]
    verdict = "met" if seconds < TARGET_SECONDS else "missed"
    print(f"Reading the model, three weeks and three trainings: {seconds:.1f} CPU s, once compiled")
    print(f"(target {TARGET_SECONDS} s: {verdict}). Means are per shift, ± two standard errors.\n")
    print(
        "| late | rule | day | notice (ideal) | standbys | expected | lateness | expected | fits |"
    )
    print("| --- " * 9 + "|")
    count = 200 if arguments.quick else 1000
    lates = (0.1,) if arguments.quick else (0.1, 0.2, 0.3)
    passed = [compare_rules(plant, late, count, arguments.figures) for late in lates]
    if not arguments.quick:
        passed.append(compare_with_absentees(plant, 300))
        print_scaling()
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
