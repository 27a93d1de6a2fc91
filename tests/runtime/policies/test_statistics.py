"""`evaluate`, `verify` and a plain loop over the environment agree on every statistic."""

import json
from collections import Counter

import numpy as np
import pytest
from click.testing import CliRunner
from paths import SAFETY_CASES
from runtime.agents.plants import get_model_path, get_plant, load_edited_plant

from umlrl.api import load_plant
from umlrl.cli import main
from umlrl.runtime.agents import train
from umlrl.runtime.envs.environment import Environment
from umlrl.runtime.policies.evaluation import evaluate
from umlrl.runtime.policies.statistics_tables import MAX_ROWS, build_tables
from umlrl.runtime.solver import solve
from umlrl.runtime.verification.verifier import verify

BOILER = get_model_path("boiler")


def flatten_statistics(result):
    statistics = {("part", name): statistic for name, statistic in result.reward_parts.items()}
    for name, violations in result.invariants.items():
        statistics |= {(key, name): statistic for key, statistic in vars(violations).items()}
    keys = "triggers_per_episode", "mean_seconds", "failure_share", "truncated_share"
    return statistics | {key: getattr(result.recovery, key) for key in keys}


def count_in_environment(policy, episode_count, seed):
    """Return the values of `flatten_statistics`, and the longest recovery in seconds."""
    env, metadata = Environment(policy.plant), policy.plant.metadata
    counts, durations = Counter(), []
    for episode in range(episode_count):
        _, info = env.reset(seed=None if episode else seed)
        unsafe_steps, violated, terminated, truncated = (
            0 if info["failing"] else None,
            set(),
            False,
            False,
        )
        while not (terminated or truncated):
            _, _, terminated, truncated, info = env.step(policy.action(env.state))
            counts.update({("part", name): value for name, value in info["rewards"].items()})
            counts.update(["steps", *(("time_share", name) for name in info["failing"])])
            violated.update(info["failing"])
            unsafe_steps = (
                unsafe_steps + 1 if unsafe_steps is not None else 0 if info["failing"] else None
            )
            if unsafe_steps and not info["failing"] and (info["is_success"] or not terminated):
                durations.append(unsafe_steps * metadata.task.tick)
                unsafe_steps = None
        counts.update(("episode_probability", name) for name in violated)
        counts["failure_share" if terminated else "truncated_share"] += unsafe_steps is not None
    trigger_count = len(durations) + counts["failure_share"] + counts["truncated_share"]
    statistics = {"triggers_per_episode": trigger_count / episode_count}
    statistics |= {key: counts[key] / trigger_count for key in ("failure_share", "truncated_share")}
    for kind, names, total in (
        ("part", metadata.reward_parts, counts["steps"]),
        ("time_share", metadata.checks, counts["steps"]),
        ("episode_probability", metadata.checks, episode_count),
    ):
        statistics |= {(kind, name): counts[kind, name] / total for name in names}
    return statistics | {"mean_seconds": np.mean(durations)}, max(durations)


def assert_sample_matches_exact(policy):
    sampled = flatten_statistics(evaluate(policy, 100_000, seed=1))
    exact = flatten_statistics(verify(policy.plant, policy).policy)
    for key, estimate in sampled.items():
        assert exact[key] == pytest.approx(estimate.mean, abs=estimate.high - estimate.low + 1e-9)


@pytest.mark.parametrize("name", ["boiler", "festo", "gambler"])
def test_sampled_statistics_equal_a_loop_over_the_environment(name):
    policy = solve(get_plant(name)).policy()
    result = evaluate(policy, 300, seed=7)
    expected, longest = count_in_environment(policy, 300, seed=7)
    means = {key: estimate.mean for key, estimate in flatten_statistics(result).items()}
    assert means == pytest.approx(expected)
    assert result.recovery.worst_seconds == longest


@pytest.mark.parametrize("name", ["boiler", "festo", "gambler"])
def test_exact_statistics_match_a_large_sample(name):
    assert_sample_matches_exact(solve(get_plant(name)).policy())


def test_deep_policy_has_the_same_statistics():
    pytest.importorskip("torchrl")
    assert_sample_matches_exact(train(get_plant("boiler"), agent="ppo", steps=1))


def test_intervals_cover_the_exact_values_in_most_samples():
    policy = solve(get_plant("boiler")).policy()
    exact = flatten_statistics(verify(policy.plant, policy).policy)
    samples = [flatten_statistics(evaluate(policy, 500, seed)) for seed in range(200)]
    for key, value in exact.items():
        covered = np.mean([s[key].low - 1e-9 <= value <= s[key].high + 1e-9 for s in samples])
        assert covered >= 0.88, key
        assert covered < 1 or not value, key


def test_worst_recovery_is_the_longest_path_or_unbounded(tmp_path):
    bounded = verify(
        load_edited_plant(tmp_path, "lock", {"bernoulli(0.9)": "bernoulli(1.0)"})
    ).policy.recovery
    assert (bounded.worst_seconds, bounded.is_unbounded) == (20, False)
    assert bounded.mean_seconds == pytest.approx(20)
    unbounded = verify(get_plant("boiler"))
    assert unbounded.policy.recovery.worst_seconds is None
    assert ["worst time", "unbounded"] in build_tables(unbounded.policy)[1].rows


def test_missing_recovery_is_reported(tmp_path):
    stuck = load_edited_plant(tmp_path, "boiler", {"pressure <= 2": "pressure > 5"})
    policy = solve(stuck).policy()
    for result in (evaluate(policy, 100), verify(stuck, policy).policy):
        assert (result.recovery.mean_seconds, result.recovery.worst_seconds) == (None, None)
        text = str(build_tables(result)[1])
        assert "no trigger ends in a safe state" in text
        assert "not over at the horizon" in text


def test_text_shows_the_most_violated_invariants_and_data_has_all(tmp_path):
    invariants = "\n".join(f"inv Below{limit}: n < {limit}" for limit in range(1, 31))
    (tmp_path / "ramp.use").write_text(
        '@Task(until="horizon", horizon="25", start="instance") model Ramp class R attributes '
        '@Range(min="0", max="25", edge="clip") n : Integer init: 0 '
        'operations @Event(probability="0.9") rise() post: n = n@pre + 1 '
        f"end constraints context R {invariants}"
    )
    result = verify(load_plant(tmp_path / "ramp.use")).policy
    table = build_tables(result)[0]
    assert [row[0] for row in table.rows] == [f"r.Below{n + 1}" for n in range(MAX_ROWS)]
    assert table.footnote.startswith("15 more are violated")
    assert "5 other invariants" in table.footnote
    assert result.invariants["r.Below25"].episode_probability == pytest.approx(0.9**25)
    assert result.invariants["r.Below1"].episode_probability == pytest.approx(1)


@pytest.mark.parametrize("command", ["evaluate", "verify"])
def test_task_without_success_prints_violations_and_no_success_rate(tmp_path, command):
    solve(get_plant("boiler")).policy().save(tmp_path / "boiler.policy")
    arguments = [command, str(BOILER), "--policy", str(tmp_path / "boiler.policy")]
    text = CliRunner().invoke(main, arguments, catch_exceptions=False).stdout
    assert "success" not in text
    assert all(word in text for word in ("drum2.Moderate", "mean time", "Drum::vent"))
    data = json.loads(CliRunner().invoke(main, [*arguments, "--json"]).stdout)
    data = data.get("policy", data)
    assert (data["has_success"], len(data["invariants"])) == (False, 4)


def test_outcomes_of_a_continuous_draw_count_as_violations():
    draw = load_plant(SAFETY_CASES / "draw.use")
    policy = train(draw, steps=20_000)
    overheating = evaluate(policy).invariants["b.NeverOverheats"].episode_probability
    assert overheating.mean > 0.68
