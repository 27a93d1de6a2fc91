"""Behavior that all commands and all public functions share."""

import inspect
import json

import click
import pytest
from click.testing import CliRunner

import umlrl
from umlrl.cli import main
from umlrl.runtime.agents.tabular_trainer import TabularTrainer
from umlrl.runtime.cli.group import build_package_cli

LAMP = """
model Lamp
class Lamp
attributes
  lit : Boolean init: false
  @Parameter() flicker : Real init: 0.1
operations
  light() post: lit
  @Event(probability="flicker") fail() post: not lit
end
constraints context Lamp @Goal() inv Lit: lit
"""


@pytest.fixture
def run(model_file, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model_file(LAMP)
    return lambda line: CliRunner().invoke(main, line.split(), catch_exceptions=False)


@pytest.mark.parametrize("name", main.commands)
def test_every_command_explains_its_options_and_prints_json(run, name):
    options = [option for option in main.commands[name].params if isinstance(option, click.Option)]
    help_text = run(f"{name} -h").stdout
    assert all(option.help and option.opts[-1] in help_text for option in options)
    assert "--json" in help_text.partition("Common options:")[2]
    assert sum(type(option) is click.Option for option in options) <= 6


@pytest.mark.parametrize("name", [name for name in main.commands if "adapt" not in name])
def test_a_missing_model_is_an_error_in_the_input(run, name):
    extra_arguments = {"eval": "1", "convert": "-o a.xmi", "export": "--to c"}.get(name, "")
    result = run(f"{name} none.use {extra_arguments}")
    assert (result.exit_code, result.stdout) == (1, "")
    assert result.stderr.startswith("none.use: error: ")


@pytest.mark.parametrize(
    ("line", "files"),
    [
        ("generate", ["generated/lamp"]),
        ("init", ["model.marks.toml"]),
        ("convert -o a.xmi", ["a.xmi"]),
        ("export -o a.c", ["a.c"]),
    ],
)
def test_json_lists_the_written_files(run, tmp_path, line, files):
    assert json.loads(run(f"{line} model.use --json").stdout)["files"] == files
    assert (tmp_path / files[0]).exists()


def test_error_label_follows_the_source_location(run):
    assert run("solve model.use --state lamp.lit=3").stderr.startswith("error: lamp.lit can't be")
    assert run("simulate model.use --set lamp.flicker=2").stderr.startswith("model.use:9: error: ")


def test_numeric_options_accept_exponents_and_reject_invalid_values(run):
    assert json.loads(run("train model.use --steps 1e3 --json").stdout)["steps"] == 1000
    for arguments in ("--steps 1.5", "--steps 0", "--steps 1e99", "--seed -1", "--alpha nan"):
        assert run(f"train model.use {arguments}").exit_code == 2


def test_state_option_accepts_a_qualified_literal(run, models, monkeypatch):
    monkeypatch.chdir(models / "festo")
    shown = run("simulate festo.use --random --steps 0 --state line.mode=Mode::High").stdout
    assert "line.mode = High" in shown


@pytest.mark.parametrize("line", ["verify", "export --to c"])
def test_unused_trained_policy_is_reported(run, line):
    assert run(f"{line} model.use").stderr == ""
    run("train model.use --steps 1000")
    assert "give --policy lamp.policy" in run(f"{line} model.use").stderr
    assert run(f"{line} model.use --policy lamp.policy").stderr == ""


@pytest.mark.parametrize("finished_count", [0, 2])
def test_interrupt_keeps_the_finished_runs(run, tmp_path, monkeypatch, finished_count):
    train = TabularTrainer.train

    def train_or_interrupt(trainer, progress):
        if trainer.settings.seed == finished_count:
            raise KeyboardInterrupt
        return train(trainer, progress)

    monkeypatch.setattr(TabularTrainer, "train", train_or_interrupt)
    result = run("train model.use --runs 3 --steps 100 --json")
    assert (result.exit_code, (tmp_path / "lamp.policy").exists()) == (130, bool(finished_count))
    assert not finished_count or len(json.loads(result.stdout)["total_rewards"]) == finished_count


def test_a_package_lacks_only_the_options_that_need_the_model(model_file):
    commands = build_package_cli(umlrl.load_plant(model_file(LAMP)), "").commands
    model_options = {"model", "instance", "ocl", "advice_files", "uncertainty", "soil", "force"}
    model_options |= {"reach", "avoid"}
    assert "estimate" not in commands
    for name, command in commands.items():
        assert all(
            p in command.params or p.name in model_options for p in main.commands[name].params
        )


@pytest.mark.parametrize("name", [name for name in umlrl.__all__ if "Model" not in name])
def test_public_functions_share_their_argument_order(name):
    function = getattr(umlrl, name)
    assert function.__doc__
    names = list(inspect.signature(function).parameters)
    if "parameters" in names and "path" in names:
        assert names[names.index("instance") :][:3] == ["instance", "parameters", "ocl"]


def test_functions_and_commands_give_equal_results(run, tmp_path):
    run("train model.use --steps 1000")
    printed = run("export model.use --to ocl --policy lamp.policy").stdout
    assert umlrl.export("model.use", "ocl", "lamp.policy") == printed
    steps = json.loads(run("evaluate model.use --episodes 50 --json").stdout)["steps"]["mean"]
    assert umlrl.evaluate(umlrl.load_policy("lamp.policy", "model.use"), 50).steps.mean == steps
    assert umlrl.verify("model.use", "lamp.policy").policy.steps == pytest.approx(1 / 0.9)
    (tmp_path / "more.ocl").write_text("context Lamp inv Dark: not lit")
    env = umlrl.make("model.use", ocl="more.ocl")
    assert env.reset()[1]["action_mask"].tolist() == [1, 0]


def test_non_policy_argument_raises_type_error():
    with pytest.raises(TypeError, match=r"'lamp\.policy' is not a policy"):
        umlrl.evaluate("lamp.policy")


def test_model_warning_points_at_the_model_line(model_file):
    with pytest.warns(umlrl.ModelWarning, match="nothing to learn") as caught:
        umlrl.make(model_file(LAMP.partition("constraints")[0]))
    assert (caught[0].filename[-9:], caught[0].lineno) == ("model.use", 2)
