"""Commands replace neither a better policy nor an unrelated file."""

import json
import shutil
from pathlib import Path

import pytest
from stored.files import STORED_DIRECTORY
from stored.test_provenance import FLOW

import umlrl


@pytest.fixture
def festo(models):
    return models / "festo" / "festo.use"


def list_policies():
    return sorted(path.name for path in Path().glob("*.policy"))


@pytest.mark.parametrize("options", ["", "--set line.failureChance=0.06"])
def test_short_training_keeps_better_policy(run_command, festo, options):
    run_command(f"solve {festo} -o festo.policy")
    optimal = Path("festo.policy").read_bytes()
    result = run_command(f"train {festo} --steps 100 --json {options}")
    assert "festo.policy is kept, as it is better: its mean value is 7." in result.stderr
    assert json.loads(result.stdout)["policy"] == "festo.candidate.policy"
    assert Path("festo.policy").read_bytes() == optimal
    assert 0 < len(umlrl.load_policy("festo.candidate.policy", festo)) <= 100


def test_better_policy_replaces_worse_one(run_command, festo):
    for steps in (100, 20_000):
        run_command(f"train {festo} --steps {steps}")
    assert list_policies() == ["festo.policy"]
    assert len(umlrl.load_policy("festo.policy", festo)) > 100


def test_unenumerable_model_is_compared_by_simulation(run_command):
    Path("flow.use").write_text(FLOW)
    run_command("train flow.use --steps 5000")
    result = run_command("train flow.use --steps 1 --epsilon 0 --initial 0")
    assert "flow.policy is kept, as it is better: its discounted return" in result.stderr


@pytest.mark.parametrize("options", ["--shield", "--set p.risk=0.9"])
def test_policy_for_other_options_is_kept_as_previous(run_command, options):
    run_command("train risky.use")
    original = Path("risky.policy").read_bytes()
    run_command(f"solve risky.use -o risky.policy {options}")
    assert Path("risky.previous.policy").read_bytes() == original
    assert umlrl.load_policy("risky.policy", "risky.use").parameters.keys() == {"p.cost", "p.risk"}
    assert Path("risky.policy").read_bytes() != original


@pytest.mark.parametrize("command", ["train", "solve", "heal --force", "run"])
@pytest.mark.parametrize("source", ["table.policy", "deep.policy", "tank.use"])
def test_unrelated_output_file_is_not_overwritten(run_command, command, source):
    run_command("solve risky.use -o risky.policy")
    shutil.copy(STORED_DIRECTORY / source, "other.policy")
    assert "Cannot overwrite" in run_command(f"{command} risky.use -o other.policy", 1).stderr
    assert Path("other.policy").read_bytes() == (STORED_DIRECTORY / source).read_bytes()


def test_estimates_of_another_model_are_not_overwritten(run_command):
    Path("tank.use").write_text(
        (STORED_DIRECTORY / "tank.use").read_text().replace("next()", "later()")
    )
    shutil.copy(STORED_DIRECTORY / "tank.estimates", "other.estimates")
    assert "another model" in run_command("estimate tank.use -o other.estimates", 1).stderr


def test_sweep_replaces_only_its_own_unedited_csv(run_command):
    command = "sweep risky.use --steps 100 -j 1 --csv out.csv --seeds"
    run_command(f"{command} 1")
    run_command(f"{command} 2")
    original_text = Path("out.csv").read_text()
    assert len(original_text.splitlines()) == 3
    for text in (original_text + "A note.\n", "name,price\nbolt,2\n"):
        Path("out.csv").write_text(text)
        assert "Cannot overwrite" in run_command(f"{command} 2", 1).stderr
        assert Path("out.csv").read_text() == text
