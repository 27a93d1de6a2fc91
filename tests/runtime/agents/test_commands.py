import json
import re
import subprocess
import sys
from dataclasses import asdict

from click.testing import CliRunner

from umlrl.cli import main
from umlrl.runtime.agents import Settings


def run_command(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


def test_generated_package_trains_and_reports_closeness(models, tmp_path):
    def run_python(*arguments):
        return subprocess.check_output([sys.executable, *arguments], cwd=tmp_path, text=True)

    assert run_command("generate", models / "festo" / "festo.xmi", "-o", tmp_path).exit_code == 0
    match = re.search(
        r"([\d.]+)% of the optimal .* of 7\.146458", run_python("-m", "festo", "train")
    )
    assert float(match[1]) >= 99.5
    script = (
        "import json; from dataclasses import asdict; from festo.agent import *; "
        "policy = train(Settings(steps=9), warm=load('festo.policy')); "
        "print(json.dumps([asdict(Settings()), len(policy)]))"
    )
    assert json.loads(run_python("-c", script)) == [asdict(Settings()), 4360]


def test_train_and_evaluate_commands_share_policy_file(models, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model = models / "lake" / "lake.use"
    missing = run_command("evaluate", model)
    assert (missing.exit_code, "run `train` first" in missing.stderr) == (1, True)
    trained = json.loads(run_command("train", model, "--episodes", 500, "--json").stdout)
    assert (trained["episodes"], trained["closeness"]) == (500, 1)
    result = json.loads(run_command("evaluate", model, "--episodes", 9, "--json").stdout)
    assert result["steps"] == {"mean": 22, "low": 22, "high": 22}
    slipping = run_command("evaluate", model, "--set", "lake.slippery=true")
    assert "other parameters (lake.slippery was false and is true)" in slipping.stderr


def test_invalid_arguments_are_rejected_before_training(models, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model = models / "lake" / "lake.use"
    assert run_command("train", model, "--alpha", 3).exit_code == 2
    for option, file in (("-o", f"{model}/x.policy"), ("--warm", "none.policy")):
        result = run_command("train", model, option, file)
        assert (result.exit_code, file in result.stderr) == (1, True)
    assert not list(tmp_path.iterdir())
