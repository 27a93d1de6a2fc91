import csv
import json
import statistics
import sys
from dataclasses import fields

import pytest
from click.testing import CliRunner

import umlrl
from umlrl.cli import main
from umlrl.runtime import agents
from umlrl.studies import Runner, parameter_sweep, sweep
from umlrl.studies.tables import write_csv


@pytest.fixture
def run_sweep(latch, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda options: CliRunner().invoke(
        main, ["sweep", str(latch), *options.split()], catch_exceptions=False
    )


def test_sweep_matches_single_runs_and_known_optimum(run_sweep, plant, optimum, tmp_path):
    options = "--seeds 3 --seed 5 --steps 2000 --alpha 0.1,default --set latch.probability=0.2,0.7"
    result = json.loads(run_sweep(f"{options} --json --csv out.csv").stdout)
    assert result["seeds"] == [5, 6, 7]
    cells = result["cells"]
    assert [(c["parameters"]["latch.probability"], c["settings"]["alpha"]) for c in cells] == [
        (0.2, 0.1),
        (0.2, None),
        (0.7, 0.1),
        (0.7, None),
    ]
    for cell in cells:
        changed = plant.with_parameters(cell["parameters"])
        runs = [agents.train(changed, seed, **cell["settings"]).training for seed in (5, 6, 7)]
        rewards = [run.total_reward for run in runs]
        assert [trial["total_reward"] for trial in cell["trials"]] == rewards
        best = optimum(cell["parameters"]["latch.probability"])
        assert [trial["optimal_value"] for trial in cell["trials"]] == pytest.approx([best] * 3)
        mean, margin = statistics.mean(rewards), 4.302653 * statistics.stdev(rewards) / 3**0.5
        expected = {"mean": mean, "low": mean - margin, "high": mean + margin}
        assert cell["means"]["total_reward"] == pytest.approx(expected, rel=1e-4)

    rows = list(csv.DictReader((tmp_path / "out.csv").read_text().splitlines()))
    trials = [trial for cell in cells for trial in cell["trials"]]
    assert [float(row["value"]) for row in rows] == [trial["value"] for trial in trials]
    assert [row["set_alpha"] for row in rows[2:4]] == ["0.1", ""]

    resumed = run_sweep(options)
    assert resumed.stderr == "latch.results already has 12 of the 12 trials.\n"
    assert resumed.stdout.splitlines()[-1].split() == [
        *("0.7", "2000", "default", "100.00%"),
        *[f"{optimum(0.7):.3f}"] * 2,
    ]


def test_advice_reaches_workers_and_edit_invalidates_results(run_sweep, latch, tmp_path):
    advice = tmp_path / "rules.advice"
    advice.write_text(
        "noAction when latch.probability < 0.6, very bad\nlatch.probability > 2, good\n"
    )
    options = "--seeds 2 --steps 300 -j 1 --advice rules.advice --uncertainty 0,1 --json"
    result = run_sweep(options)
    assert result.stderr.count("rules.advice:2: warning: this advice never applies") == 1
    rewards = []
    for cell in json.loads(result.stdout)["cells"]:
        with pytest.warns(UserWarning, match="never applies"):
            runs = [umlrl.train(latch, n, advice=advice, **cell["settings"]) for n in (0, 1)]
        rewards.append([trial["total_reward"] for trial in cell["trials"]])
        assert rewards[-1] == [policy.training.total_reward for policy in runs]
    assert min(rewards[0]) > max(rewards[1])

    assert "already has 4 of the 4" in run_sweep(options).stderr
    advice.write_text(advice.read_text().replace("0.6", "0.4"))
    assert "already has" not in run_sweep(options).stderr


def test_failed_cell_does_not_stop_others(run_sweep):
    result = run_sweep("--seeds 2 --steps 500 --set latch.probability=2,0.5,0.50 -j 1")
    assert result.exit_code == 1
    assert [line.split()[0] for line in result.stdout.splitlines()[2:]] == ["2.0", "0.5"]
    assert "Failed with latch.probability=2.0, steps=500, seed=0 (and 1 more)" in result.stderr


def test_every_setting_has_an_option(run_sweep):
    usage = run_sweep("--help").stdout
    assert all(f"--{field.name.replace('_', '-')} " in usage for field in fields(agents.Settings))


@pytest.mark.parametrize(
    ("options", "code", "message"),
    [
        ("--alpha 0.1,2", 2, "not a number from"),
        ("--alpha 0.1,", 2, "not a number from"),
        ("--set latch.probabilty=0.1", 1, "Did you mean `latch.probability`?"),
        ("--set latch.grade=plain,rough", 1, "rough"),
        ("--seeds 600000 --steps 1,2", 1, "1,200,000 trials"),
        ("--seeds 99999999999999999999", 2, "not a whole number from"),
        ("-j 1 --scheduler tcp://127.0.0.1:1", 2, "not both"),
        ("--uncertainty 0.5", 2, "needs --advice"),
        ("--advice notes.txt", 1, "notes.txt:1"),
        ("-o out.csv", 2, "--csv"),
        ("--csv notes.txt/out.csv", 1, "Cannot write"),
        ("--csv notes.txt", 1, "Cannot overwrite"),
        ("-o notes.txt", 1, "was not modified"),
    ],
)
def test_invalid_options_are_rejected_before_any_trial(run_sweep, tmp_path, options, code, message):
    (tmp_path / "notes.txt").write_text("mine " * 100)
    result = run_sweep(options)
    assert (result.exit_code, result.stdout) == (code, "")
    assert message in result.stderr
    assert (tmp_path / "notes.txt").read_text() == "mine " * 100


@pytest.mark.parametrize(
    ("library", "options", "extra"),
    [("distributed", "--scheduler tcp://127.0.0.1:1", "cluster"), ("torch", "--agent ppo", "deep")],
)
def test_missing_extra_is_named_in_one_line(run_sweep, monkeypatch, library, options, extra):
    monkeypatch.setitem(sys.modules, library, None)
    result = run_sweep(options)
    assert (result.exit_code, result.stdout) == (1, "")
    (line,) = result.stderr.splitlines()
    assert f"[{extra}]" in line


def test_duplicate_seed_counts_once(plant):
    class InProcessRunner(Runner):
        def run_catching_errors(self, plant, trials):
            return [parameter_sweep.train_and_score(plant, **trial.arguments) for trial in trials]

    (cell,) = sweep(plant, {"steps": 100}, seeds=[4, 2, 4], runner=InProcessRunner()).cells
    assert [trial["seed"] for trial in cell.trials] == [4, 2]


def test_csv_escapes_formulas(tmp_path):
    texts = ["=1+1", " @x", "-a", "+b", 'a,"b"\nc', "Ölpumpe"]
    write_csv(tmp_path / "t.csv", [{"=name": text, "n": -1.5} for text in texts])
    with (tmp_path / "t.csv").open(encoding="utf-8", newline="") as file:
        assert list(csv.reader(file)) == [
            ["'=name", "n"],
            *([f"'{text}", "-1.5"] for text in texts[:4]),
            *([text, "-1.5"] for text in texts[4:]),
        ]
