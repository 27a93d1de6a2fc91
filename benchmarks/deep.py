"""Deep agents with their defaults: beside Stable-Baselines3, the optimum, and a hand-written rule.

    python benchmarks/deep.py [cartpole] [festo] [line]

CartPole is solved when 100 episodes of Gymnasium's own CartPole-v1 average 475. That test, imports
and compilation are timed for neither side. Our time includes our own checks of the policy.
"""

import math
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
import stable_baselines3 as sb3
import torch
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.utils import LinearSchedule
from timing import MODELS, use_one_core

import umlrl
from umlrl.api import load_plant
from umlrl.runtime.agents import Settings, train
from umlrl.runtime.agents.deep_trainer import DeepTrainer
from umlrl.runtime.core.plant import Plant
from umlrl.runtime.envs.vector_environment import VectorEnvironment
from umlrl.runtime.policies.evaluation import evaluate
from umlrl.runtime.policies.intervals import estimate_mean
from umlrl.runtime.solver.scoring import score_policy

AGENTS = ("ppo", "dqn", "sac")
SEEDS = range(5)
SOLVED, MAX_SECONDS = 475, 10.0
STATIONS, EPISODES = 20, 20_000


class SolveTimer:
    """The time until CartPole is solved, excluding the time of the evaluations."""

    def __init__(self) -> None:
        self.cpu = self.wall = 0.0
        self.is_solved = False
        self._since = time.process_time(), time.perf_counter()

    def should_continue(self, make_actor: Callable[[], Callable[[Any], Any]]) -> bool:
        self.cpu += time.process_time() - self._since[0]
        self.wall += time.perf_counter() - self._since[1]
        envs, act = gymnasium.make_vec("CartPole-v1", 100), make_actor()
        observations, playing, total = envs.reset(seed=0)[0], np.ones(100, bool), 0
        while playing.any():
            total += playing.sum()
            observations, _, terminated, truncated, _ = envs.step(act(observations))
            playing &= ~(terminated | truncated)
        self.is_solved = total >= 100 * SOLVED
        self._since = time.process_time(), time.perf_counter()
        return not self.is_solved and self.cpu < MAX_SECONDS


def time_umlrl(plant: Plant, agent: str, seed: int) -> SolveTimer:
    lows, highs = np.array([(v.domain.low, v.domain.high) for v in plant.metadata.variables]).T

    def make_actor() -> Callable[[Any], Any]:
        policy = trainer.policy()
        return lambda observations: policy.choose((observations - lows) / (highs - lows), True)

    timer, trainer = SolveTimer(), DeepTrainer(plant, Settings(agent=agent, seed=seed))
    for _ in trainer.generate_scores():
        if not timer.should_continue(make_actor):
            break
    return timer


def time_sb3(agent: str, seed: int) -> SolveTimer:
    """Learn with RL Baselines3 Zoo's settings for CartPole-v1, and evaluate every 1,024 steps."""
    timer = SolveTimer()
    if agent == "ppo":
        steps, model = 100_000, sb3.PPO(
            "MlpPolicy", make_vec_env("CartPole-v1", 8), seed=seed, n_steps=32, batch_size=256,
            gae_lambda=0.8, gamma=0.98, n_epochs=20, ent_coef=0.0,
            learning_rate=LinearSchedule(0.001, 0, 1), clip_range=LinearSchedule(0.2, 0, 1),
        )  # fmt: skip
    else:
        steps, model = 50_000, sb3.DQN(
            "MlpPolicy", "CartPole-v1", seed=seed, learning_rate=2.3e-3, batch_size=64,
            buffer_size=100_000, learning_starts=1000, gamma=0.99, target_update_interval=10,
            train_freq=256, gradient_steps=128, exploration_fraction=0.16,
            exploration_final_eps=0.04, policy_kwargs={"net_arch": [256, 256]},
        )  # fmt: skip

    def make_actor() -> Callable[[Any], Any]:
        return lambda observations: model.predict(observations, deterministic=True)[0]

    model.learn(steps, lambda *_: model.num_timesteps % 1024 or timer.should_continue(make_actor))
    return timer


def benchmark_cartpole() -> None:
    plant = load_plant(MODELS / "cartpole" / "cartpole.use")
    time_umlrl(plant, "ppo", len(SEEDS))
    timers: dict[str, list[SolveTimer]] = {}
    for seed in SEEDS:
        for agent in AGENTS:
            timers.setdefault(f"umlrl {agent}", []).append(time_umlrl(plant, agent, seed))
            if agent != "sac":
                timers.setdefault(f"SB3 {agent}", []).append(time_sb3(agent, seed))
    print(f"Seconds to solve CartPole; a run is given up after {MAX_SECONDS:g} s of CPU time.\n")
    print("| learner | solved | mean CPU | mean wall | CPU, by seed |\n" + "| --- " * 5 + "|")
    means = {name: statistics.fmean(timer.cpu for timer in runs) for name, runs in timers.items()}
    for name, runs in timers.items():
        wall, solved = statistics.fmean(r.wall for r in runs), sum(r.is_solved for r in runs)
        seconds = ", ".join(f"{'>' * (not r.is_solved)}{r.cpu:.2f}" for r in runs)
        print(f"| {name} | {solved} of {len(runs)} | {means[name]:.2f} | {wall:.2f} | {seconds} |")
    for agent in AGENTS:
        ratio = min(means["SB3 ppo"], means["SB3 dqn"]) / means[f"umlrl {agent}"]
        print(f"{agent}: {ratio:.1f}x the speed of SB3's faster learner; the target is 2x")


def benchmark_festo() -> None:
    print("| FESTO | seed | share of the optimum | steps | CPU seconds |\n" + "| --- " * 5 + "|")
    for agent in AGENTS:
        for seed in SEEDS[: 3 if agent == "ppo" else 1]:
            start_time = time.process_time()
            policy = umlrl.train(MODELS / "festo" / "festo.use", seed, agent=agent)
            cost = f"{policy.training.steps:,} | {time.process_time() - start_time:.0f}"
            print(
                f"| {agent} | {seed} | {score_policy(policy).closeness:.2%} | {cost} |",
                flush=True,
            )


RULES = {
    "the first station first": (-1, 0),
    "the last station first": (1, 0),
    "the last first, and a little by its buffers": (1, 0.3),
    "by its buffers, and a little the last first": (1, 1),
}
"""The weights of a station's position in the line, and of the work that waits for it.

The second and third are the best of eleven rules by discounted return, and the fourth by pieces.
"""


def run_rule(
    envs: Any, discount: float, position_weight: float, buffer_weight: float
) -> tuple[Any, Any]:
    """Run a rule, and return the total and discounted returns of the episodes.

    An idle crew goes to the broken station with the largest weight. Otherwise a worn tool is
    changed.
    """
    names = envs.observation_names
    levels, is_idle = [".level" in name for name in names], [names.index("crew.job=none")]
    observations, info = envs.reset(seed=0)
    total, discounted, truncated, step = 0.0, 0.0, np.zeros(1, bool), 0
    while not truncated.any():
        # The first station always has material, and the last always has room.
        buffers = np.pad(observations[:, levels], [(0, 0), (1, 1)], constant_values=(1, 0))
        weights = position_weight * np.linspace(0, 1, STATIONS) - buffer_weight * np.diff(buffers)
        ranks = np.column_stack(
            [np.ones(len(observations)), 10 + weights, (20 + weights) * observations[:, is_idle]]
        )
        observations, rewards, _, truncated, info = envs.step(
            (ranks * info["action_mask"]).argmax(axis=1)
        )
        total, discounted, step = total + rewards, discounted + discount**step * rewards, step + 1
    return total, discounted


def benchmark_line() -> None:
    model = MODELS / "flowline" / "flowline.use"
    with tempfile.TemporaryDirectory() as directory:
        instance = Path(directory) / "line.soil"
        script = [sys.executable, model.with_name("instance.py"), str(STATIONS)]
        instance.write_bytes(subprocess.check_output(script))
        plant = load_plant(model, instance)
    digits = STATIONS * math.log10(3) + (STATIONS - 1) * math.log10(3) + STATIONS * math.log10(2)
    print(f"A line of {STATIONS} stations, with over 10^{digits:.0f} combinations of values.\n")
    print("| policy | pieces in an episode | discounted return |\n| --- | --- | --- |")
    envs = VectorEnvironment(plant, EPISODES)
    for name, weights in RULES.items():
        total, discounted = map(
            estimate_mean, run_rule(envs, plant.metadata.task.discount, *weights)
        )
        print(f"| rule: {name} | {total:.2f} | {discounted:.3f} |", flush=True)
    for settings in ({"seed": 1}, {"seed": 1, "gamma": 0.99}, {"seed": 2}):
        start_time, policy = time.process_time(), train(plant, agent="ppo", **settings)
        cost = (
            f"{policy.training.steps:,} steps, {time.process_time() - start_time:.0f} s of CPU time"
        )
        result = evaluate(policy, EPISODES)
        returns = f"{result.total_reward:.2f} | {result.discounted_return:.3f}"
        print(f"| ppo with {settings} ({cost}) | {returns} |", flush=True)


if __name__ == "__main__":
    use_one_core()
    torch.set_num_threads(1)
    for name in sys.argv[1:] or ("cartpole", "festo", "line"):
        {"cartpole": benchmark_cartpole, "festo": benchmark_festo, "line": benchmark_line}[name]()
        print()
