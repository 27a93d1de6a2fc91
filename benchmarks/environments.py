"""Environments generated from the example models, beside their hand-written or compiled peers.

    python benchmarks/environments.py [lake] [registered] [sysadmin] [cartpoles] [sysadmins]

All take actions that were sampled beforehand, and reset when an episode ends. Single environments
have no wrappers, but in `registered` both come from `gymnasium.make` with those that it adds. JAX
runs both a step at a time, as an environment does, and 100 steps in one scan.
"""

import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any
from unittest.mock import patch

import gymnasium
import numpy as np
from timing import MODELS, ComparisonRow, Workload, compare_rates, print_table, use_one_core

import umlrl

NUM_ENVS = 4096
LAKE, LAKE_MAP = MODELS / "lake" / "lake.use", MODELS / "lake" / "8x8.soil"
SYSADMIN = MODELS / "sysadmin" / "sysadmin.use"


def benchmark_lake() -> list[ComparisonRow]:
    actions = sample_actions(4, 20_000).tolist()
    ours = umlrl.make(LAKE, LAKE_MAP)
    peer = gymnasium.make("FrozenLake8x8-v1").unwrapped
    peers = {"Gymnasium": make_single_workload(peer, actions)}
    return compare_rates(
        "one step, slippery lake 8x8", make_single_workload(ours, actions), peers, target=2
    )


def benchmark_registered() -> list[ComparisonRow]:
    actions = sample_actions(4, 20_000).tolist()
    with tempfile.TemporaryDirectory() as directory:
        command = [
            "-m",
            "umlrl",
            "generate",
            str(LAKE),
            "--instance",
            str(LAKE_MAP),
            "-o",
            directory,
        ]
        subprocess.run([sys.executable, *command], check=True, capture_output=True)
        sys.path.append(directory)
        ours = make_single_workload(gymnasium.make("frozen_lake:umlrl/FrozenLake-v0"), actions)
    peers = {"Gymnasium": make_single_workload(gymnasium.make("FrozenLake8x8-v1"), actions)}
    return compare_rates("the same, through gymnasium.make", ours, peers, target=2)


def benchmark_sysadmin() -> list[ComparisonRow]:
    actions = sample_actions(11, 20_000).tolist()
    reboots = [{"reboot": np.arange(1, 11) == action} for action in actions[:1000]]
    ours, peers = (
        umlrl.make(SYSADMIN),
        {"pyRDDLGym": make_single_workload(make_rddl_sysadmin(), reboots)},
    )
    return compare_rates(
        "one step, sysadmin", make_single_workload(ours, actions), peers, target=20
    )


def benchmark_cartpoles() -> list[ComparisonRow]:
    import gymnax
    import jax

    actions = sample_actions(2, (100, NUM_ENVS))
    ours = umlrl.make_vec(MODELS / "cartpole" / "cartpole.use", NUM_ENVS)
    env, settings = gymnax.make("CartPole-v1")

    def step(key: Any, state: Any, action: Any) -> Any:
        observation, state, *outputs = env.step(key, state, action, settings)
        return state, (observation, *outputs)

    keys = jax.random.split(jax.random.key(0), NUM_ENVS)
    _, states = jax.vmap(env.reset, (0, None))(keys, settings)
    peers = {
        "Gymnasium": make_vector_workload(gymnasium.make_vec("CartPole-v1", NUM_ENVS), actions)
    }
    peers |= make_jax_workloads("gymnax", step, states, actions)
    rows = compare_rates(
        f"{NUM_ENVS:,} CartPoles", make_vector_workload(ours, actions), peers, target=2
    )
    drifting = make_vector_workload(
        umlrl.make_vec(MODELS / "cartpole" / "drifting.use", NUM_ENVS), actions
    )
    return rows + compare_rates(
        "the same, with @Parameters and friction", drifting, peers, target=2
    )


def benchmark_sysadmins() -> list[ComparisonRow]:
    import jax
    from pyRDDLGym_jax.core.compiler import JaxRDDLCompiler

    actions = sample_actions(11, (100, NUM_ENVS))
    compiler = JaxRDDLCompiler(make_rddl_sysadmin().model)
    compiler.compile()
    transition = compiler.compile_transition()
    fluents, constants = compiler.split_fluent_nonfluent(compiler.init_values)

    def step(key: Any, state: Any, action: Any) -> Any:
        reboot = {"reboot": jax.numpy.arange(1, 11) == action}
        state, log, _ = transition(key, reboot, state, constants, compiler.model_aux["params"])
        return state, (state["running"], log["reward"])

    states = {name: np.stack([value] * NUM_ENVS) for name, value in fluents.items()}
    ours = make_vector_workload(umlrl.make_vec(SYSADMIN, NUM_ENVS), actions)
    peers = make_jax_workloads("pyRDDLGym-jax", step, states, actions)
    return compare_rates(f"{NUM_ENVS:,} sysadmins", ours, peers, target=2)


def make_rddl_sysadmin() -> Any:
    import pyRDDLGym
    from ply import yacc

    # PLY logs the unused tokens of pyRDDLGym's grammar to stderr. Grammar errors still raise.
    with patch.object(yacc, "yacc", partial(yacc.yacc, errorlog=yacc.NullLogger())):
        return pyRDDLGym.make("SysAdmin_MDP_ippc2011", "1", vectorized=True)


def sample_actions(action_count: int, shape: int | tuple[int, int]) -> Any:
    return np.random.default_rng(0).integers(action_count, size=shape)


def make_single_workload(env: Any, actions: Sequence[Any]) -> Workload:
    def run_round() -> int:
        for action in actions:
            _, _, terminated, truncated, _ = env.step(action)
            if terminated or truncated:
                env.reset()
        return len(actions)

    env.reset(seed=0)
    return run_round


def make_vector_workload(envs: Any, actions: Any) -> Workload:
    def run_round() -> int:
        for row in actions:
            envs.step(row)
        return int(actions.size)

    envs.reset(seed=0)
    return run_round


def make_jax_workloads(
    name: str, step: Callable[..., Any], states: Any, actions: Any
) -> dict[str, Workload]:
    """Run one environment's `step` over a batch, call by call and in a scan."""
    import jax

    @jax.jit
    def step_all(carry: Any, row: Any) -> Any:
        key, subkey = jax.random.split(carry[0])
        state, outputs = jax.vmap(step)(jax.random.split(subkey, NUM_ENVS), carry[1], row)
        return (key, state), outputs

    table, initial_carry = jax.numpy.asarray(actions), jax.device_put((jax.random.key(0), states))
    rows, scan = list(table), jax.jit(lambda carry, table: jax.lax.scan(step_all, carry, table))

    def run_stepwise() -> int:
        carry = initial_carry
        for row in rows:
            carry, outputs = step_all(carry, row)
        jax.block_until_ready(outputs)
        return int(actions.size)

    def run_scanned() -> int:
        jax.block_until_ready(scan(initial_carry, table))
        return int(actions.size)

    return {name: run_stepwise, f"{name}, scanned": run_scanned}


BENCHMARKS = {
    function.__name__.removeprefix("benchmark_"): function
    for function in (
        benchmark_lake,
        benchmark_registered,
        benchmark_sysadmin,
        benchmark_cartpoles,
        benchmark_sysadmins,
    )
}

if __name__ == "__main__":
    use_one_core()
    print_table(row for name in sys.argv[1:] or BENCHMARKS for row in BENCHMARKS[name]())
