"""Compiled Q-learning beside the loops that people write by hand, and what its defaults reach.

    python benchmarks/learning.py [festo] [lake] [edit] [planning] [defaults]

The peers use a constant learning rate and epsilon, which is less work than umlrl's defaults.
"""

import itertools
import os
import resource
import shutil
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
from timing import MODELS, Workload, compare_rates, print_table, use_one_core

import umlrl
from umlrl.api import load_plant
from umlrl.runtime.agents import Settings
from umlrl.runtime.agents.tabular_trainer import TabularTrainer
from umlrl.runtime.core.plant import Plant
from umlrl.runtime.policies.evaluation import evaluate
from umlrl.runtime.solver import solve

FESTO = MODELS / "festo" / "festo.use"
LAKE = MODELS / "lake" / "lake.use"
ALPHA = EPSILON = 0.1
SEEDS = range(10)


def benchmark_festo() -> None:
    peers = {"NumPy + the same environment": make_numpy_workload(umlrl.make(FESTO), 0.9)}
    print_table(
        compare_rates(
            "Q-learning, FESTO", make_compiled_workload(load_plant(FESTO)), peers, target=100
        )
    )


def benchmark_lake() -> None:
    plant, work = load_plant(LAKE, LAKE.with_name("8x8.soil")), "Q-learning, slippery lake 8x8"
    env = gymnasium.make("FrozenLake8x8-v1", max_episode_steps=100)
    rows = compare_rates(
        work,
        make_compiled_workload(plant),
        {"JAX scan": make_jax_workload(env.unwrapped.P, 0.99)},
        target=2,
    )
    rows += compare_rates(
        work,
        make_compiled_workload(plant),
        {"NumPy + Gymnasium": make_numpy_workload(env, 0.99)},
        target=400,
    )
    print_table(rows)


def make_compiled_workload(plant: Plant, steps: int = 2_000_000) -> Workload:
    trainer = TabularTrainer(plant, Settings())

    def run_round() -> int:
        trainer.run(trainer.learner.steps + steps)
        return steps

    return run_round


def make_numpy_workload(env: Any, gamma: float, steps: int = 5_000) -> Workload:
    """Return the loop of Gymnasium's tutorials, with a dict row for each observation."""
    rng, table, action_count = np.random.default_rng(0), {}, env.action_space.n
    all_actions = np.arange(action_count)

    def get_row(observation: Any, info: dict[str, Any]) -> tuple[Any, Any]:
        key = observation.tobytes() if isinstance(observation, np.ndarray) else observation
        if key not in table:
            table[key] = np.zeros(action_count)
        mask = info.get("action_mask")
        return table[key], all_actions if mask is None else np.flatnonzero(mask)

    def run_round() -> int:
        q, valid = get_row(*env.reset())
        for _ in range(steps):
            explores = rng.random() < EPSILON
            action = valid[rng.integers(len(valid)) if explores else q[valid].argmax()]
            observation, reward, terminated, truncated, info = env.step(action)
            successor, valid = get_row(observation, info)
            future = 0.0 if terminated else successor[valid].max()
            q[action] += ALPHA * (reward + gamma * future - q[action])
            q, valid = get_row(*env.reset()) if terminated or truncated else (successor, valid)
        return steps

    env.reset(seed=0)
    return run_round


def make_jax_workload(transitions: Any, gamma: float, steps: int = 1_000_000) -> Workload:
    """Return one jitted scan over Gymnasium's table, with its random numbers sampled in a batch."""
    import jax
    import jax.numpy as jnp

    table = [[(outcomes * 3)[:3] for outcomes in row.values()] for row in transitions.values()]
    _, nodes, rewards, is_terminal = jnp.moveaxis(jnp.array(table, float), -1, 0)
    nodes, is_terminal = nodes.astype(int), is_terminal.astype(bool)

    def step(carry: Any, uniforms: Any) -> Any:
        q, state, age = carry
        action = jnp.where(uniforms[0] < EPSILON, (4 * uniforms[1]).astype(int), q[state].argmax())
        outcome = state, action, (3 * uniforms[2]).astype(int)
        successor, ended = nodes[outcome], is_terminal[outcome]
        target = rewards[outcome] + jnp.where(ended, 0.0, gamma * q[successor].max())
        q = q.at[state, action].add(ALPHA * (target - q[state, action]))
        done = ended | (age == 99)
        return (q, jnp.where(done, 0, successor), jnp.where(done, 0, age + 1)), None

    @jax.jit
    def run(q: Any, key: Any) -> Any:
        return jax.lax.scan(step, (q, 0, 0), jax.random.uniform(key, (steps, 3)))[0][0]

    def run_round() -> int:
        run(jnp.ones((len(table), 4)), jax.random.key(0)).block_until_ready()
        return steps

    return run_round


def benchmark_edit() -> None:
    """Time `umlrl train`, which also solves the model, in processes of its own."""
    with tempfile.TemporaryDirectory() as directory:
        model = shutil.copytree(FESTO.parent, Path(directory, "festo")) / FESTO.name
        command = [sys.executable, "-m", "umlrl", "train", model, "-o", Path(directory, "x.policy")]

        def time_training() -> str:
            before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
            cache = {"UMLRL_CACHE": str(Path(directory, "cache"))}
            subprocess.run(command, check=True, capture_output=True, env=os.environ | cache)
            return f"{sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before:.1f} s"

        print(
            f"From FESTO's model to its policy, in CPU time, with an empty cache: {time_training()}"
        )
        model.write_text(model.read_text().replace("np = np@pre + 1", "np = np@pre + 2"))
        print(f"After an edit to a postcondition: {time_training()}")
        print(f"With no edit: {time_training()}")


def benchmark_planning() -> None:
    plant, medians = load_plant(FESTO), []
    solution = solve(plant)
    for agent in ("q-learning", "dyna"):
        step_counts = []
        for seed in SEEDS:
            checkpoints = (int(5000 * 1.05**power) for power in itertools.count())
            curve = TabularTrainer(plant, Settings(agent, seed)).generate_policies(checkpoints)
            good = (
                p for p in curve if solution.compute_closeness(solution.mean_value_of(p)) >= 0.99
            )
            step_counts.append(next(good).training.steps)
        medians.append(statistics.median(step_counts))
        print(
            f"{agent} reaches 99% of FESTO's optimum after {medians[-1]:,.0f} real steps "
            f"(the median of {len(SEEDS)} seeds, from {min(step_counts):,} to {max(step_counts):,})"
        )
    print(f"Planning needs {medians[0] / medians[1]:.1f}x fewer; the target is 5x.")


def benchmark_defaults() -> None:
    print(
        "| model | seeds | worst | median steps | median seconds | plateaus |\n"
        + "| --- " * 6
        + "|"
    )
    slippery = {"lake.slippery": True}
    plants = {
        "FESTO": load_plant(FESTO),
        "lake 12x12": load_plant(LAKE),
        "slippery lake 8x8": load_plant(LAKE, LAKE.with_name("8x8.soil")),
        "slippery lake 12x12": load_plant(LAKE, parameters=slippery),
        "autoclave": load_plant(MODELS / "autoclave" / "autoclave.xmi"),
    }
    for name in ("flowline", "cartpole", "sysadmin", "plant6"):
        plants[name] = load_plant(MODELS / name / f"{name}.use")
    for name, plant in plants.items():
        seeds = SEEDS if name == "FESTO" else SEEDS[:3]
        policies = [TabularTrainer(plant, Settings(seed=seed)).train() for seed in seeds]
        if plant.metadata.enumeration_obstacle:
            worst = f"{min(evaluate(item, 1000).total_reward.mean for item in policies):.1f} earned"
        else:
            solution = solve(plant)
            worst_value = min(map(solution.mean_value_of, policies))
            worst = f"{solution.compute_closeness(worst_value):.2%} of optimal"
        runs = [item.training for item in policies]
        steps = statistics.median(item.steps for item in runs)
        seconds = statistics.median(item.seconds for item in runs)
        plateau_count = sum(item.stopped == "plateau" for item in runs)
        print(
            f"| {name} | {len(runs)} | {worst} | {steps:,.0f} | {seconds:.1f} | {plateau_count} |",
            flush=True,
        )


BENCHMARKS = {
    function.__name__.removeprefix("benchmark_"): function
    for function in (
        benchmark_festo,
        benchmark_lake,
        benchmark_edit,
        benchmark_planning,
        benchmark_defaults,
    )
}

if __name__ == "__main__":
    use_one_core()
    for name in sys.argv[1:] or BENCHMARKS:
        BENCHMARKS[name]()
        print(flush=True)
