"""The shield, compared with brute force and in everything that runs a plant."""

import json

import numpy as np
import pytest
from click.testing import CliRunner
from runtime.solver import brute_force
from runtime.solver.mazes import TASKS, Maze

import umlrl
from umlrl.cli import main
from umlrl.runtime.envs.environment import Environment
from umlrl.runtime.solver import solve
from umlrl.runtime.verification import shield

# Racing is worth its risk, unless the shield forbids it. The skid comes a step before the crash.
CART = """
@Task(start="instance", idle="false", failure="-1", discount="0.9")
model Cart
class Cart
attributes
  @Range(min="0", max="6", edge="clip") place : Integer init: 0;
  skidding : Boolean init: false;
  crashed : Boolean init: false;
  @Parameter() skidChance : Real init: 0.05;
operations
  @Draw(skids="bernoulli(self.skidChance)")
  race(skids : Boolean)
  creep()
  @Failure() wrecked() : Boolean = crashed;
end
constraints
context Cart::creep()
  post: place = place@pre + 1 and crashed = skidding
context Cart::race(skids : Boolean)
  post: place = place@pre + 3 and crashed = skidding@pre and skidding = skids
context Cart @Goal() inv Home: place = 6
"""
RACE, CREEP = 0, 1


@pytest.fixture(scope="module")
def cart(tmp_path_factory):
    path = tmp_path_factory.mktemp("cart") / "cart.use"
    path.write_text(CART)
    return path


@pytest.mark.parametrize("task", TASKS, ids=lambda task: task.start)
def test_shield_masks_exactly_the_avoidable_risks(mazes, task):
    masked_count = 0
    for maze, plant in mazes(task, 30, brute_force.is_small):
        waiting = Maze(task, maze.seed)
        waiting.add_waiting()
        env, risky = (
            Environment(plant, shield=True, compiled=False),
            brute_force.find_risky_pairs(waiting),
        )
        for x in maze.reachable:
            env.reset(options={"state": {"w.x": x}})
            allowed = set(np.compress(env.action_masks(), env.action_names))
            assert allowed == {action for action in maze.steps[x] if (x, action) not in risky}
        masked_count += len(risky)
    assert masked_count > 5


def test_shield_preserves_start_distribution(mazes):
    for maze, plant in mazes(TASKS[0], 15):
        solution = solve(plant.with_shield())
        values = [solution.value({"w.x": x}) for x in maze.starts]
        assert solution.mean_value == pytest.approx(np.mean(values))


@pytest.mark.parametrize("compiled", [False, True])
def test_shielded_action_is_rejected(cart, compiled):
    env = umlrl.make(cart, shield=True, compiled=compiled)
    assert env.reset(seed=0)[1]["action_mask"].tolist() == [0, 1]
    info = env.step(RACE)[-1]
    assert (env.state["cart.place"], info["rewards"]["invalid"]) == (0, -10)
    assert "shield" in info["invalid"]
    masks = [env.step(CREEP)[-1]["action_mask"][RACE] for _ in range(3)]
    assert masks == [0, 0, 1]  # From 3 on, the cart is home before a skid has any effect.


def test_shield_depends_on_parameters(cart):
    plant = umlrl.api.load_plant(cart).with_shield()
    for other, may_race in [
        (plant, False),
        (plant.with_parameters({"cart.skidChance": 0.0}), True),
        (plant.with_shield(False), True),
    ]:
        assert Environment(other).reset()[1]["action_mask"][RACE] == may_race


def test_shielded_vector_environment_never_fails(cart):
    envs, rng = umlrl.make_vec(cart, 64, shield=True), np.random.default_rng(0)
    envs.reset(seed=0)
    final_rewards = []
    for _ in range(60):
        actions = (rng.random((64, 2)) * envs.action_masks()).argmax(axis=1)
        _, rewards, terminated, _, _ = envs.step(actions)
        final_rewards += rewards[terminated].tolist()
    assert set(final_rewards) == {10}


def test_step_from_state_outside_shield_raises(cart, monkeypatch):
    unreachable = {"state": {"cart.place": 1, "cart.skidding": True}}
    env = umlrl.make(cart, shield=True)
    env.reset(options=unreachable)
    assert env.step(CREEP)[2]
    monkeypatch.setattr(shield, "MAX_COMBINATIONS", 0)
    env = umlrl.make(cart, parameters={"cart.skidChance": 0.01}, shield=True)
    env.reset(options=unreachable)
    with pytest.raises(umlrl.ModelError, match=r"(?s)shield covers only.*cart\.place = 1"):
        env.step(CREEP)


def test_shield_requires_enumerable_model(models):
    with pytest.raises(umlrl.ModelError, match="The shield needs to enumerate the states"):
        umlrl.make(models / "cartpole" / "cartpole.use", shield=True)


def test_shielded_dyna_is_rejected_for_binned_reals(model_file):
    tank = model_file("""
        @Task(start="instance") model Tank
        class Tank attributes
          @Range(min="0", max="1", edge="fail", bins="4") @Reconfigurable(step="0.25")
          level : Real init: 0.25;
        end
        constraints context Tank @Goal() inv Full: level > 0.7
    """)
    with pytest.raises(umlrl.ModelError, match="Use q-learning"):
        umlrl.train(tank, agent="dyna", shield=True)


@pytest.fixture
def run(cart, tmp_path, monkeypatch):
    def run(name, *options):
        result = CliRunner().invoke(main, [name, str(cart), "--json", *options])
        assert result.exit_code == 0, result.output
        assert all(line.startswith("note: ") for line in result.stderr.splitlines())
        return json.loads(result.stdout)

    monkeypatch.chdir(tmp_path)
    return run


def test_shield_preserves_model_hash(model_file):
    plant = umlrl.load_plant(model_file(CART.replace("Cart", "Trolley")))
    assert plant.with_shield().model_hash == plant.model_hash


def test_deep_policy_keeps_its_training_shield(cart, run):
    policy = umlrl.train(cart, agent="ppo", steps=1, shield=True)
    # Learning never lowers the score of an action that is masked.
    policy.checkpoint.networks[0].biases[-1][RACE] = 100
    policy.save("cart.policy")
    assert run("evaluate", "--episodes=500")["failure_rate"]["mean"] == 0
    assert run("verify", "--policy", "cart.policy")["policy"]["failure"] == 0
    actions = [step["action"] for step in run("simulate")["steps"]]
    assert actions == ["cart.creep()"] * 3 + ["cart.race()"]
    start = {"cart.place": 0, "cart.skidding": False, "cart.crashed": False}
    for policy_source in (policy, "cart.policy"):
        assert umlrl.Controller(cart, policy=policy_source).step(start) == "cart.creep()"
        statistics = umlrl.verify(cart, policy_source, parameters={"cart.skidChance": 0.0}).policy
        assert statistics.steps == pytest.approx(2), (
            "where no skid can come, the shield lets it race"
        )


def test_commands_apply_shield_option(run):
    run("solve", "-o", "cart.policy")
    assert run("verify", "--policy", "cart.policy")["policy"]["failure"] == pytest.approx(0.05)
    assert run("verify", "--policy", "cart.policy", "--shield")["policy"]["failure"] == 0
    assert run("simulate")["steps"][0]["action"] == "cart.race()"
    assert run("simulate", "--shield")["steps"][0]["action"] == "cart.creep()"
    assert run("evaluate")["failure_rate"]["mean"] > 0.03
    assert run("evaluate", "--shield")["failure_rate"]["mean"] == 0
    shielded_value = -1 - 0.9 - 0.9**2 + 10 * 0.9**3
    assert run("solve", "--shield")["mean_value"] == pytest.approx(shielded_value)
    trained = run("train", "--shield")
    assert (trained["failures"], trained["value"]) == (0, pytest.approx(shielded_value))
    assert run("verify", "--policy", "cart.policy")["policy"]["success"] == pytest.approx(1)
