"""Assumptions in the commands: how they are shown, confirmed and enforced."""

import json
import shutil
from pathlib import Path

import pytest
from click.testing import CliRunner
from frontend.readers.samples import (
    build_element,
    build_region,
    build_state,
    build_transition,
    build_xmi,
)

import umlrl
from umlrl.cli import main

STATE = {"door.Door": "Shut", "door.pressure": 5, "door.count": 0}


@pytest.fixture(autouse=True)
def _write_door(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_door()


def write_door(extra_transitions=""):
    transitions = build_transition("Shut", "Open", "push", "pressure > 5", "beep(); count++")
    transitions += build_transition("Open", "Shut", "pull", "count < 3") + extra_transitions
    machine = build_region("Shut", build_state("Shut") + build_state("Open") + transitions)
    Path("door.xmi").write_text(build_xmi(build_element("StateMachine", "Door", machine)))


def run_command(*arguments, exit_code=0, stdin=None):
    result = CliRunner().invoke(main, list(map(str, arguments)), stdin, catch_exceptions=False)
    assert result.exit_code == exit_code, result.output
    return result


def list_assumptions(path="door.xmi"):
    return json.loads(run_command("check", path, "--json").stdout)["assumptions"]


def test_check_json_has_each_assumption_with_its_location():
    by_element = {entry.pop("element"): entry for entry in list_assumptions()}
    kinds = {"Door::pressure": "input", "Door::count": "attribute", "Door::beep()": "output"}
    assert {element: entry["kind"] for element, entry in by_element.items()} == kinds
    lines = Path("door.xmi").read_text().splitlines()
    assert by_element["Door::beep()"]["file"] == "door.xmi"
    assert "beep()" in lines[by_element["Door::beep()"]["line"] - 1]


def test_check_summarizes_many_assumptions_of_one_kind():
    write_door(
        build_transition("Shut", "Shut", "test", effect="".join(f"f{n}();" for n in range(200)))
    )
    output = run_command("check", "door.xmi").stderr
    assert "output (201)" in output
    assert len(output.splitlines()) < 20


def test_generate_readme_report_and_python_show_assumptions():
    assert "`Door::beep()`" in run_command("generate", "door.xmi").stderr
    assert "Door::beep()" in Path("generated/plant/README.md").read_text().replace("\\", "")
    run_command("report", "door.xmi", "--reach", "Open", "-o", "door.html", "--seeds", 1)
    assert "Door::beep()" in Path("door.html").read_text()
    with pytest.warns(umlrl.ModelWarning, match="3 unconfirmed assumptions"):
        umlrl.make("door.xmi")


@pytest.mark.parametrize("command", ["simulate", "train", "solve", "verify", "run"])
def test_exploring_needs_no_confirmation(command):
    assert "3 unconfirmed" in run_command(command, "door.xmi", "--reach", "Open").stderr


@pytest.mark.parametrize("command", ["export -o door.c", "run --stdio", "verify --strict"])
def test_deployment_is_refused_until_init_confirms(command):
    arguments, stdin = [*command.split(), "door.xmi", "--reach", "Open"], json.dumps(STATE)
    refused = run_command(*arguments, exit_code=1, stdin=stdin)
    assert "`Door::pressure`" in refused.stderr
    assert (refused.stdout, sorted(Path().iterdir())) == ("", [Path("door.xmi")])
    run_command("init", "door.xmi")
    assert "unconfirmed" not in CliRunner().invoke(main, arguments, stdin).stderr


def test_python_deployment_is_refused_until_init_confirms():
    with pytest.raises(umlrl.ModelError, match="3 unconfirmed assumptions"):
        umlrl.Controller("door.xmi", reach="Open")
    with pytest.raises(umlrl.ModelError, match="3 unconfirmed assumptions"):
        umlrl.export("door.xmi", "c", reach="Open")
    run_command("init", "door.xmi")
    with umlrl.Controller("door.xmi", reach="Open") as controller:
        assert controller.step(STATE) == "noAction"
        assert controller.step(STATE | {"door.pressure": 6}) == "door.push()"


def test_edited_table_changes_the_plant():
    run_command("init", "door.xmi")
    marks = Path("door.marks.toml")
    marks.write_text(marks.read_text().replace("Sequence{5, 6}", "Sequence{5, 6, 7, 8}"))
    # The door opens in the first step with probability 3/4: v = 0.75 * 10 + 0.25 * (0.99 * v - 1).
    assert umlrl.solve("door.xmi", reach="Open").mean_value == pytest.approx(7.25 / 0.7525)


def test_update_adds_new_assumptions_and_keeps_every_byte():
    original = (
        b'# Caf\xe9\nonly = ["Door"]\n\n["Door::pull"]  # The spring.\nEvent = { rate = 2 }\n'
    )
    Path("door.marks.toml").write_bytes(original)
    assert "--update" in run_command("init", "door.xmi", exit_code=1).stderr
    assert Path("door.marks.toml").read_bytes() == original
    run_command("init", "door.xmi", "--update")
    assert Path("door.marks.toml").read_bytes().startswith(original)
    assert list_assumptions() == []
    write_door(build_transition("Open", "Open", "hold", effect="brake();"))
    assert [entry["element"] for entry in list_assumptions()] == ["Door::brake()"]


def test_init_confirms_corpus_machines_without_changing_them(corpus):
    entries = map(json.loads, (corpus / "xmi" / "manifest.jsonl").read_text().splitlines())
    files = [entry["file"] for entry in entries if entry["expect"].get("statemachines")]
    checked_count = 0
    for file in (name for name in files if "ppu" not in name and "nist" not in name):
        path = Path(file.replace("/", "-"))
        shutil.copyfile(corpus / "xmi" / file, path)
        before = umlrl.load_plant(path)
        run_command("init", path)
        after = umlrl.load_plant(path)
        assert (after.metadata.assumptions, after.model_hash) == ([], before.model_hash), file
        checked_count += 1
    assert checked_count == 18


def test_unedited_oven_export_is_generated_and_trained_to_a_state(corpus):
    path = corpus / "xmi" / "visualparadigm" / "oven.xmi"
    run_command("generate", path)
    run_command("train", path, "--reach", "Completed", "-o", "oven.policy")
    arguments = ["simulate", path, "--reach", "Completed", "--policy", "oven.policy", "--json"]
    trace = json.loads(run_command(*arguments).stdout)
    outputs = [name.partition(".")[2] for step in trace["steps"] for name in step["outputs"]]
    assert trace["ending"] == "success"
    assert [name for name in outputs if name.startswith("oven")][-2:] == ["ovenOn()", "ovenOff()"]
