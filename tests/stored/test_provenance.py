"""Consumers honor a policy file's shield, parameters and model hash."""

import json
import warnings
from pathlib import Path

import pytest

import umlrl
from umlrl.runtime.deployment.validation import validate_deployable

FLOW = """
@Task(until="horizon", horizon="10", failure="-5")
model Flow
class Valve
attributes
  @Range(min="0", max="1", bins="2") noise : Real init: 0.0
  @Parameter() gain : Real init: 1.0
  @Parameter() limit : Real init: 1.0
operations
  @Reward(value="gain + noise") open()
  @Event() @Draw(sample="uniform(0.0, 1.0)") vary(sample : Real) post: noise = sample
  @Failure() burst() : Boolean = noise > limit
end
"""


def edit_model(old, new):
    Path("risky.use").write_text(Path("risky.use").read_text().replace(old, new))


def load_policy(file="risky.policy", **options):
    return umlrl.load_policy(file, "risky.use", **options)


def get_failure_rate(policy):
    return umlrl.evaluate(policy, 1000).failure_rate.mean


@pytest.mark.parametrize(
    "command",
    ["heal risky.use --set p.cost=1 --force", "train risky.use --warm risky.policy --set p.cost=1"],
)
def test_shield_survives_further_training(run_command, command):
    run_command("train risky.use -o plain.policy")
    assert get_failure_rate(load_policy("plain.policy")) > 0
    run_command("train risky.use --shield")
    assert "made with --shield" in run_command(command).stderr
    policy = load_policy()
    assert policy.plant.shield is not None
    assert get_failure_rate(policy) == 0


def test_python_functions_keep_shield(run_command):
    policy = umlrl.train("risky.use", shield=True)
    assert policy.with_plant(umlrl.load_plant("risky.use")).plant.shield is not None
    assert get_failure_rate(umlrl.train("risky.use", warm=policy)) == 0
    assert get_failure_rate(umlrl.heal(policy, {"p.cost": 1.0}, force=True).policy) == 0


def test_parameter_set_in_training_applies_until_set_or_edited(run_command):
    run_command("train risky.use --set p.risk=0.9")
    assert (load_policy().plant.parameters, load_policy().is_stale) == ({"p.risk": 0.9}, False)
    assert "--set p.risk=0.9" in run_command("simulate risky.use").stderr
    overridden = load_policy(parameters={"p.risk": 0.05})
    assert (overridden.plant.parameter_values["p.risk"], overridden.is_stale) == (0.05, True)
    edit_model("init: 0.0\n", "init: 0.5\n")
    assert load_policy().plant.parameter_values == {"p.cost": 0.5, "p.risk": 0.9}
    edit_model("0.05", "0.1")
    assert (load_policy().plant.parameter_values["p.risk"], load_policy().is_stale) == (0.1, True)


@pytest.mark.parametrize(
    "command", ["simulate", "evaluate", "verify", "heal", "export --to c", "run --steps 3"]
)
def test_json_reports_staleness(run_command, command):
    run_command("solve risky.use -o s.policy")
    arguments = f"{command} risky.use --policy s.policy --json"
    assert json.loads(run_command(arguments).stdout)["stale"] is False
    edit_model("0.05", "0.04")
    assert json.loads(run_command(arguments).stdout)["stale"] is True


def test_only_stale_policy_warns_in_python(run_command):
    run_command("solve risky.use -o risky.policy")
    edit_model("model Risky", "-- A comment.\nmodel Risky")
    with warnings.catch_warnings(action="error", category=umlrl.ModelWarning):
        load_policy()
    edit_model("0.05", "0.9")
    with pytest.warns(umlrl.ModelWarning, match=r"p\.risk was 0\.05 and is 0\.9") as caught:
        load_policy()
    assert caught[0].filename == __file__


def test_warning_quotes_missing_goal_options(run_command):
    run_command("train risky.use --avoid p.hot --reach p.n=4")
    expected = "was made with --reach p.n=4 --avoid p.hot, and is used without"
    assert expected in run_command("evaluate risky.use").stderr


def test_stale_policy_is_deployable_only_near_optimum(run_command):
    run_command("solve risky.use -o risky.policy")
    validate_deployable(load_policy(parameters={"p.risk": 0.04}))
    edit_model("0.05", "0.9")
    with pytest.raises(umlrl.ModelError, match=r"mean value is -8.* of the optimal 6\.7"):
        validate_deployable(load_policy())
    assert "refused" in run_command("export risky.use --policy risky.policy -o r.c", 1).stderr
    assert not Path("r.c").exists()


@pytest.mark.parametrize("is_saved", [True, False])
def test_unenumerable_model_is_compared_with_recorded_results(model_file, tmp_path, is_saved):
    path = model_file(FLOW)
    policy = umlrl.train(path, steps=5000)
    policy.save(tmp_path / "flow.policy")
    if is_saved:
        policy = umlrl.load_policy(tmp_path / "flow.policy", path)
    validate_deployable(policy.with_plant(policy.plant.with_parameters({"valve.gain": 1.1})))
    # The second change raises the return, but adds failures.
    for parameters in ({"valve.gain": 0.8}, {"valve.gain": 5.0, "valve.limit": 0.99}):
        with pytest.raises(umlrl.ModelError, match=r"failure rate of .*; it had .* 0\.00%"):
            validate_deployable(policy.with_plant(policy.plant.with_parameters(parameters)))
