"""Healing on a belt whose fast drive begins to slip, so that the slow one becomes the better."""

import json

import pytest
from click.testing import CliRunner
from runtime.agents.plants import get_model_path, get_plant, get_trained_policy

import umlrl
from umlrl.cli import main
from umlrl.runtime.control import Controller
from umlrl.runtime.control.simulation import ParameterDrift, run_closed_loop
from umlrl.runtime.healing import Watch
from umlrl.runtime.healing.healer import RetrainingConfig
from umlrl.runtime.solver.scoring import score_policy

SLIPPING, START = {"belt.slipChance": 0.9}, {"belt.position": 0}
SLOW_RETURN = 3
"""The return of seven slow steps and a last one."""


def get_table_policy():
    return get_trained_policy("belt", "q-learning", 20_000)


def get_deep_policy(agent="ppo"):
    return get_trained_policy("belt", agent, 4_000)


def test_healed_table_records_new_parameters():
    healing = umlrl.heal(get_table_policy(), SLIPPING)
    assert (healing.outcome, healing.changes) == ("improved", {"belt.slipChance": (0.05, 0.9)})
    assert [attempt.method for attempt in healing.attempts] == ["relearning"]
    assert score_policy(healing.policy).closeness > 0.999
    assert get_table_policy().action(START) == "belt.fast()"
    assert umlrl.heal(healing.policy, SLIPPING).outcome == "no drift"


@pytest.mark.parametrize(
    ("agent", "method"),
    [("ppo", "fine-tuning"), *((a, "forgetting") for a in ("dqn", "ppo", "sac"))],
)
def test_network_heals_to_goal(agent, method):
    assert get_deep_policy(agent).action(START) == "belt.fast()"
    treatment = RetrainingConfig(method, forget_rate=0.25, steps=60_000)
    healing = umlrl.heal(
        get_deep_policy(agent), SLIPPING, treatment=treatment, goal=SLOW_RETURN, episodes=200
    )
    assert (healing.outcome, healing.after.mean) == ("healed", SLOW_RETURN)
    assert [attempt.method for attempt in healing.attempts] == [method]


def test_forget_rate_backs_off_and_old_policy_is_kept():
    treatment = RetrainingConfig("forgetting", forget_rate=0.5, steps=1)
    healing = umlrl.heal(get_deep_policy(), {"belt.slipChance": 0.2}, treatment=treatment)
    assert [attempt.forget_rate for attempt in healing.attempts] == [0.5, 0.25, 0]
    assert (healing.is_drift, healing.outcome) == (True, "kept")
    assert healing.policy.checkpoint is get_deep_policy().checkpoint


def test_higher_returns_are_not_drift():
    assert umlrl.heal(get_table_policy(), {"belt.slipChance": 0.0}).attempts == ()
    assert umlrl.heal(get_table_policy(), {"belt.slipChance": 0.0}, force=True).outcome == "kept"


def test_drift_above_goal_is_tolerated():
    healing = umlrl.heal(get_table_policy(), SLIPPING, goal=-1000)
    assert (healing.is_drift, healing.outcome, healing.attempts) == (True, "tolerated", ())


def test_heal_command_replaces_file_only_with_better_policy(tmp_path):
    def heal(*options):
        return CliRunner().invoke(
            main, ["heal", str(get_model_path("belt")), "--policy", str(file), *options]
        )

    get_table_policy().save(file := tmp_path / "belt.policy")
    old = file.read_bytes()
    assert "those that the policy was made for" in heal().output
    assert "not clearly better" in heal("--set", "belt.slipChance=0.2").output
    assert heal("--set", "belt.slipChance=0.9", "-o", str(tmp_path / "new")).exit_code == 0
    for options, code in [("--forget-rate=0.2", 1), ("--episodes=2", 1), ("--set=belt.slip=1", 1)]:
        assert (heal(options).exit_code, type(heal(options).exception)) == (code, SystemExit)
    assert file.read_bytes() == old
    result = json.loads(heal("--set", "belt.slipChance=0.9", "--json").stdout)
    assert (result["policy"], result["false_alarms"]) == (str(file), 0.01)
    healed = umlrl.load_policy(file, get_model_path("belt"), parameters=SLIPPING)
    assert (healed.action(START), healed.is_stale) == ("belt.slow()", False)


@pytest.mark.parametrize(
    ("policy", "outcome"), [(get_table_policy, "relearning"), (get_deep_policy, "improved")]
)
def test_controller_heals_when_reported_returns_drop(policy, outcome, monkeypatch):
    monkeypatch.setattr("umlrl.runtime.agents.deep_trainer.MAX_ROUNDS", 15)
    controller = Controller(get_plant("belt"), policy=policy(), watch=Watch(5, 20))
    assert controller.step(START) == "belt.fast()"
    assert not any(controller.report(7.0) for _ in range(25))
    assert [controller.report(-20.0) for _ in range(5)][-1].outcome == "unexplained"
    assert controller.step(START) == "belt.fast()"
    alarm = [controller.report(-20.0, SLIPPING) for _ in range(5)][-1]
    assert (alarm.before, alarm.after, alarm.outcome) == (7, -20, outcome)
    assert controller.step(START) == "belt.slow()"


def test_network_failing_validation_rollout_is_overridden():
    stuck = get_plant("belt").with_parameters({"belt.slipChance": 1.0})
    with pytest.raises(umlrl.ModelError, match="It is refused"):
        Controller(stuck, policy=get_deep_policy())
    with pytest.warns(umlrl.ModelWarning, match="other parameters"):
        controller = Controller(stuck, policy=get_deep_policy(), is_simulated=True)
    assert get_deep_policy().action(START) == "belt.fast()"
    assert controller.step(START) == "belt.slow()"


def test_stdio_accepts_returns_and_reports_alarm(tmp_path):
    lines = [{"return": 7}] * 100 + [{"return": -20, **SLIPPING}] * 25 + [START, {"return": "7"}]
    options = ["run", str(get_model_path("belt")), "--stdio", "--knowledge", str(tmp_path / "k.db")]
    output = CliRunner().invoke(main, options, "\n".join(map(json.dumps, lines))).stdout
    *no_alarms, alarm, action, error = map(json.loads, output.splitlines())
    assert no_alarms == [{"alarm": None}] * 124
    assert alarm == {"alarm": {"before": 7, "after": -20, "outcome": "relearning"}}
    assert action["action"] == "belt.slow()" and "finite number" in error["error"]


@pytest.mark.parametrize(("probability", "outcomes"), [(0.05, []), (0.9, ["relearning"])])
def test_simulated_drift_raises_alarm(probability, outcomes, model_file):
    # A new piece comes as soon as the last is delivered.
    arrival = '  @Event(probability="0.1")\n  load() begin self.position := 0 end\n  slow()'
    text = get_model_path("belt").read_text().replace("  slow()", arrival)
    controller = umlrl.Controller(
        model_file(text + "context Belt::load() pre empty: position = 8"), watch=Watch(10, 30)
    )
    summary = run_closed_loop(
        controller, 1600, drift=ParameterDrift(700, {"belt.slipChance": probability})
    )
    assert [alarm.outcome for alarm in summary.alarms] == outcomes
    assert summary.reconfigurations[-2].actions[0] == ("belt.slow()" if outcomes else "belt.fast()")


def test_run_command_saves_healed_network(tmp_path, monkeypatch):
    def run(policy, *options):
        policy.save("old.policy")
        command = ["run", str(get_model_path("belt")), "--policy", "old.policy", "-o", "new.policy"]
        return CliRunner().invoke(main, [*command, *options], "\n".join(map(json.dumps, lines)))

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("umlrl.runtime.agents.deep_trainer.MAX_ROUNDS", 15)
    lines = [{"return": 7}] * 100
    assert run(get_table_policy()).exit_code == 2
    assert run(get_deep_policy(), "--stdio").exit_code == 0
    assert not (tmp_path / "new.policy").exists()
    lines += [{"return": -20, **SLIPPING}] * 25
    assert '"outcome": "improved"' in run(get_deep_policy(), "--stdio").stdout
    healed = umlrl.load_policy("new.policy", get_model_path("belt"), parameters=SLIPPING)
    assert (healed.action(START), healed.is_stale) == ("belt.slow()", False)
    assert umlrl.load_policy("old.policy", get_model_path("belt")).action(START) == "belt.fast()"
