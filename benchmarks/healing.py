"""Intentional forgetting against plain fine-tuning, on the grid of Haj Yahmed and others (2023).

    python benchmarks/healing.py [--seeds 10] [--minutes 60] [--no-replay] [--scheduler ADDRESS]
    python benchmarks/healing.py --quick

The grid is 3 plants, 3 agents, 10 trained agents and 6 drifts. In each pair both methods get the
same agent, drift, seed, step budget, replay memory, target network and exploration, and there is
no backing off: they differ in the forgetting alone. Results are saved, and a run goes on from them.
The drifts are drawn from the paper's lists, in ../shared/data/healing.
"""

import argparse
import json
import random
import sys
import time
from dataclasses import asdict, dataclass
from itertools import product
from pathlib import Path
from typing import Any

from umlrl.runtime.agents import Settings
from umlrl.runtime.core.plant import Plant
from umlrl.runtime.healing.healer import RetrainingConfig, heal, retrain_policy
from umlrl.runtime.policies.evaluation import evaluate
from umlrl.runtime.policies.policy import Policy

ROOT = Path(__file__).parent.parent
DRIFTS = ROOT.parent / "shared" / "data" / "healing" / "drift_params.json"

STEPS = {"dqn": 60_000, "ppo": 120_000, "sac": 60_000}
"""The budget of one healing. The paper gives DQN and SAC 200 or 300 episodes."""

EPISODES, DRIFT_COUNT, SAMPLE_COUNT = 100, 6, 40


@dataclass(frozen=True)
class Task:
    """A plant, with the paper's thresholds, its best rates, and our names for its parameters."""

    model: str
    solved: float
    healed: float
    forget_rate: float
    scale_rate: float
    names: dict[str, str]


TASKS = {
    "cartpole": Task(
        *("cartpole/drifting.use", 195, 195, 0.5, 0.1),
        {
            "masscart": "cart.cartMass",
            "masspole": "cart.poleMass",
            "length": "cart.halfLength",
            "cart_friction": "cart.friction",
        },
    ),
    "mountaincar": Task(
        *("mountaincar/mountaincar.use", -110, -132, 0.1, 1e-4),
        {"force": "car.force", "gravity": "car.gravity", "goal_velocity": "car.goalVelocity"},
    ),
    "acrobot": Task(
        *("acrobot/acrobot.use", -100, -120, 0.1, 1e-4),
        {
            "link_length_1": "arm.upperLength",
            "link_com_pos_1": "arm.upperCentre",
            "link_mass_1": "arm.upperMass",
            "link_mass_2": "arm.lowerMass",
        },
    ),
}


def train_agent(plant: Plant, agent: str, seed: int, solved: float) -> Policy:
    from umlrl.runtime.agents.deep_trainer import DeepTrainer

    trainer = DeepTrainer(plant, Settings(agent=agent, seed=seed, steps=3 * STEPS[agent]))
    for score in trainer.generate_scores():
        if score >= solved:
            break
    return trainer.policy()


def run_trial(
    plant: Plant, name: str, agent: str, seed: int, draws: list[Any], replay: bool
) -> dict[str, Any]:
    """Train one agent, and heal it from each of its drifts."""
    task = TASKS[name]
    policy = train_agent(plant, agent, seed, task.solved)
    treatment = RetrainingConfig(scale_rate=task.scale_rate, replay=replay, steps=STEPS[agent])
    seeds = range(seed * DRIFT_COUNT, (seed + 1) * DRIFT_COUNT)
    return {
        "pairs": [
            heal_with_both_methods(policy, task, treatment, *item)
            for item in zip(draws, seeds, strict=True)
        ]
    }


def heal_with_both_methods(
    policy: Policy, task: Task, treatment: RetrainingConfig, drifts: list[Any], seed: int
) -> dict[str, Any]:
    """Heal an agent both ways, on the first of these drifts that makes it fail."""
    result: dict[str, Any] = {"before": evaluate(policy, EPISODES).total_reward.mean}
    if result["before"] < task.healed:
        return result | {"left out": "the agent never learned the task"}
    for drift in drifts:
        failing = policy.with_plant(policy.plant.with_parameters(drift))
        if (drifted := evaluate(failing, EPISODES).total_reward.mean) < task.healed:
            break
    else:
        return result | {"left out": "no drift made it fail"}
    for method, rate in {"fine-tuning": 0.0, "forgetting": task.forget_rate}.items():
        start_time = time.process_time()
        attempt, _ = retrain_policy(failing, treatment, rate, task.healed, EPISODES, seed)
        result[method] = asdict(attempt) | {"seconds": time.process_time() - start_time}
    return result | {"drift": drift, "drifted": drifted}


def run_study(options: argparse.Namespace) -> None:
    from healing_tables import print_tables

    from umlrl.api import load_plant
    from umlrl.studies import Runner, Trial

    lists, deadline = json.loads(DRIFTS.read_bytes()), time.monotonic() + 60 * options.minutes
    runner, rows = Runner(options.output, options.jobs, options.scheduler), []
    # Seed by seed, so that a run that is cut short has as much of one part of the grid as another.
    for seed, name in product(range(options.seeds), options.tasks):
        if time.monotonic() > deadline:
            break
        trials = []
        for agent in options.agents:
            rng, names, draws = random.Random(f"{name} {agent} {seed}"), TASKS[name].names, []
            for kind in ("adaptable", "non_adaptable") * (DRIFT_COUNT // 2):
                sampled = rng.sample(lists[name][agent][kind], SAMPLE_COUNT)
                draws.append(
                    [
                        {names[paper_name]: item[paper_name] for paper_name in names}
                        for item in sampled
                    ]
                )
            arguments = {"name": name, "agent": agent, "seed": seed, "replay": options.replay}
            trials.append(Trial(run_trial, arguments | {"draws": draws}))
        results = runner.run(load_plant(ROOT / "models" / TASKS[name].model), trials)
        for agent, result in zip(options.agents, results, strict=True):
            rows += [{"name": name, "agent": agent, **item} for item in result["pairs"]]
        print(f"seed {seed} of {name} is done", file=sys.stderr)
    print_tables(rows)


def run_quick_check() -> bool:
    from umlrl.api import load_plant

    task = TASKS["cartpole"]
    plant = load_plant(ROOT / "models" / task.model)
    policy = train_agent(plant, "ppo", 0, 200)
    drifted = plant.with_parameters({"cart.halfLength": 0.025})
    outcomes = []
    for method in ("fine-tuning", "forgetting"):
        treatment = RetrainingConfig(method, task.forget_rate, task.scale_rate, steps=STEPS["ppo"])
        healing = heal(policy, drifted, treatment, goal=task.healed)
        returns = healing.before, healing.drifted, healing.after
        print(f"{method}: {healing.outcome};", " -> ".join(f"{r.mean:.1f}" for r in returns if r))
        outcomes.append(healing.is_drift and healing.outcome == "healed")
    return all(outcomes)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--quick", action="store_true", help="detect and heal one drift")
    parser.add_argument("--seeds", type=int, default=10, help="trained agents of each kind")
    parser.add_argument("--minutes", type=float, default=60, help="begin no new part after this")
    parser.add_argument("--tasks", nargs="+", choices=TASKS, default=list(TASKS))
    parser.add_argument("--agents", nargs="+", choices=STEPS, default=list(STEPS))
    parser.add_argument("--no-replay", dest="replay", action="store_false")
    parser.add_argument("-j", "--jobs", type=int)
    parser.add_argument("--scheduler", metavar="ADDRESS")
    parser.add_argument("-o", "--output", type=Path, default=Path("healing.results"))
    if (options := parser.parse_args()).quick:
        sys.exit(not run_quick_check())
    if not DRIFTS.exists():
        print(f"Skipped: the paper's drifts are not in {DRIFTS}. --quick needs none.")
    else:
        run_study(options)
