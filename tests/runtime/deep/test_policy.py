"""A deep policy used wherever a table policy is, and its file."""

import json
import subprocess
import sys
from itertools import islice

import numpy as np
import pytest
from click.testing import CliRunner
from runtime.agents.plants import get_model_path, get_plant, get_trained_policy, load_edited_plant

import umlrl
from umlrl.cli import main
from umlrl.runtime.agents import train
from umlrl.runtime.deep.networks import select_best_valid
from umlrl.runtime.deployment.loading import load_policy
from umlrl.runtime.policies.evaluation import evaluate
from umlrl.runtime.solver import solve


@pytest.fixture(scope="module")
def solution():
    return solve(get_plant("festo"))


@pytest.fixture
def policy_path(tmp_path):
    get_trained_policy("belt", "dqn", 4_000).save(tmp_path / "belt.policy")
    return tmp_path / "belt.policy"


def test_all_query_methods_return_same_valid_action(policy, solution):
    env, actions = umlrl.make(get_model_path("festo")), policy.select_actions(solution.graph)
    pairs = zip(solution.states(), actions[solution.graph.is_state], strict=True)
    for state, action in islice(pairs, 0, None, 97):
        observation, info = env.reset(options={"state": state})
        assert info["action_mask"][action]
        assert policy.choose(observation, info["action_mask"]) == action
        assert policy.action(state) == env.unwrapped.action_names[action]


def test_non_finite_scores_never_select_invalid_action():
    scores = np.array([[9, -np.inf, np.nan], [np.nan, np.inf, -3e38]], np.float32)
    assert select_best_valid(scores, [[0, 1, 0], [0, 0, 1]]).tolist() == [1, 2]


def test_sampled_return_matches_exact_value(solution):
    policy = get_trained_policy("festo", "ppo", 60_000)
    result = evaluate(policy, 10_000)
    assert result.discounted_return.mean == pytest.approx(solution.mean_value_of(policy), abs=0.1)
    assert result == evaluate(policy, 10_000) != evaluate(policy, 10_000, seed=1)


def test_values_are_in_model_units():
    policy, solution = get_trained_policy("belt", "dqn", 15_000), solve(get_plant("belt"))
    for position in (0, 4, 6):
        state = {"belt.position": position}
        assert policy.value(state) == pytest.approx(solution.value(state), abs=1.0)


def test_save_and_load_round_trip(policy, solution, tmp_path):
    policy.save(tmp_path / "p")
    loaded = umlrl.load_policy(tmp_path / "p", get_model_path("festo"))
    assert (loaded.select_actions(solution.graph) == policy.select_actions(solution.graph)).all()
    assert (loaded.parameters, loaded.is_stale) == (policy.parameters, False)
    np.testing.assert_equal(loaded.checkpoint.replay_sample, policy.checkpoint.replay_sample)
    assert umlrl.load_policy(
        tmp_path / "p", get_model_path("festo"), None, {"line.failureChance": 0.3}
    ).is_stale


def test_loading_matches_by_name_and_in_model_units(policy_path, tmp_path):
    old = load_policy(policy_path, get_plant("belt"))
    slow = "  slow() begin self.position := self.position + 1 end\n"
    text = get_model_path("belt").read_text().replace(slow, "").replace('min="0"', 'min="-20"')
    (tmp_path / "belt.use").write_text(text.replace("end end\n", "end end\n" + slow))
    new = umlrl.load_policy(policy_path, tmp_path / "belt.use")
    assert new.plant.metadata.actions == old.plant.metadata.actions[::-1]
    for state in ({"belt.position": position} for position in range(8)):
        assert new.action(state) == old.action(state)
        assert new.value(state) == pytest.approx(old.value(state), abs=1e-4)


def test_incompatible_model_is_rejected_but_can_warm_start(policy_path, tmp_path):
    members = "  on : Boolean init: false;\noperations\n  flip() begin self.on := true end\n"
    longer = load_edited_plant(tmp_path, "belt", {"operations\n": members})
    with pytest.raises(umlrl.ModelError, match=r"it had no input belt\.on=false"):
        load_policy(policy_path, longer)
    policy = train(longer, agent="dqn", steps=1, warm=policy_path)
    assert evaluate(policy, 50).success_rate.mean == 1


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("weights.0.1", lambda array: array[:, 1:]),
        ("biases.0.2", lambda array: array * np.nan),
        ("spreads", lambda array: array * 0),
        ("memory.action", lambda array: array + 5),
        ("memory.next.reward", lambda array: array[1:]),
        ("centres", lambda array: array.astype(object)),
    ],
)
def test_damaged_file_is_rejected(policy_path, name, change):
    arrays = dict(np.load(policy_path))
    with policy_path.open("wb") as file:
        np.savez(file, **arrays | {name: change(arrays[name])})
    with pytest.raises(umlrl.ModelError, match="is damaged"):
        load_policy(policy_path, get_plant("belt"))


def test_commands_accept_deep_policy(tmp_path, monkeypatch):
    def run_command(command, *options):
        result = CliRunner().invoke(main, [command, str(get_model_path("belt")), *options])
        assert result.exit_code == 0, result.output
        return result.stdout

    monkeypatch.chdir(tmp_path)
    assert (
        json.loads(run_command("train", "--agent=ppo", "--steps=6000", "--json"))["closeness"]
        > 0.99
    )
    assert json.loads(run_command("evaluate", "--json"))["success_rate"]["mean"] == 1
    assert "belt.fast()" in run_command("simulate")
    assert "belt.fast()" in run_command("run", "--policy=conveyor.policy")
    assert "Under the controller" in run_command("verify", "--policy=conveyor.policy")
    run_command("export", "--policy=conveyor.policy", "-o", "rules.ocl")
    assert "belt.fast()" in (tmp_path / "rules.ocl").read_text()


def test_policy_runs_without_pytorch_and_training_names_extra(policy_path):
    script = f"""
import sys
sys.modules["torch"] = sys.modules["torchrl"] = None
import umlrl, umlrl.cli
model = {str(get_model_path("belt"))!r}
print(umlrl.load_policy({str(policy_path)!r}, model).action({{"belt.position": 0}}))
umlrl.cli.main(["train", model, "--agent", "sac"])
"""
    process = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, cwd=policy_path.parent
    )
    assert (process.returncode, process.stdout) == (1, "belt.fast()\n")
    [line] = process.stderr.splitlines()
    assert "pip install" in line and "[deep]" in line
