"""The command `run`: on the simulated plant, and behind a pipe."""

import json
import subprocess
import sys

import pytest
from click.testing import CliRunner
from runtime.control.cases import BROKEN, FUSE, SAFE, build_box_state

import umlrl
from umlrl.cli import main
from umlrl.runtime.control import json_lines


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def invoke(*arguments, input=None, code=0):
        result = CliRunner().invoke(
            main, ["run", *map(str, arguments)], input, catch_exceptions=False
        )
        assert result.exit_code == code, result.output
        return result.output

    return invoke


def test_simulated_plant_matches_environment_under_controller(run, festo, learned):
    options = "--knowledge", learned[0], "--steps", 400, "--seed", 3, "--state", "line.np=0"
    summary = json.loads(run(festo, *options, "--json"))
    assert (summary["ticks"], summary["time"], summary["learnings"]) == (400, 200, [])

    env, controller = umlrl.make(festo, compiled=False), umlrl.Controller(festo, learned[0])
    _, info = env.reset(seed=3, options={"state": {}})
    expected, trigger_time = [], None
    for _ in range(400):
        *_, info = env.step(controller.step(env.state))
        if info["failing"] and trigger_time is None:
            trigger_time = env.time
        elif trigger_time is not None and not info["failing"]:
            expected.append((trigger_time, env.time - trigger_time))
            trigger_time = None
    actual = [
        (reconfiguration["time"], reconfiguration["duration"])
        for reconfiguration in summary["reconfigurations"]
    ]
    assert len(expected) > 10
    assert actual[: len(expected)] == expected


def test_run_stops_plant_when_spares_are_exhausted(run, model_file, tmp_path):
    output = run(model_file(FUSE), "--set", "box.delivery=0")
    kinds = [line.split()[2] for line in output.splitlines()[:-2]]
    assert kinds == ["trigger", "learned", "plan", "action", "safe", "event", "trigger", "stopped"]
    assert "The plant was stopped after" in output
    assert (tmp_path / "fuse.db").exists()


def test_plant_without_idle_action_waits_when_safe(run, model_file):
    output = run(model_file(FUSE.replace("@Task(", '@Task(idle="false", ')), "--steps", 1)
    assert "1 reconfiguration took 1 s" in output


def test_run_stops_plant_on_out_of_range_failure(run, model_file):
    text = """
    @Task(until="horizon", failure="-1")
    model Leak
    class Tank
    attributes
      @Range(min="0", max="2", edge="fail")
      level : Integer init: 2;
    operations
      @Reward(value="1")
      look() begin end
      @Event(probability="1")
      drip() begin self.level := self.level - 1 end
    end
    """
    summary = json.loads(run(model_file(text), "--json"))
    assert (summary["status"], summary["ticks"]) == ("stopped", 3)


def test_stdio_answers_each_valid_or_malformed_line_once(run, model_file, monkeypatch):
    monkeypatch.setattr(json_lines, "MAX_LINE_BYTES", 1 << 20)
    valid_line = json.dumps(build_box_state(spares=1)).encode()
    invalid_lines = {
        b"{": "not JSON",
        b"\xff\x00": "not JSON",
        b"[" * 100_000: "not JSON",
        b" " * 3_000_000 + valid_line: "longer than 1 MiB",
        valid_line.replace(b"1", b"[" * 800 + b"]" * 800): "`box.spares` is nested",
        valid_line.replace(b"1", b'{"a": 1}'): "`box.spares` is nested",
        b"[1]": "a JSON object",
        b"{}": "no value for box.blown",
        valid_line.replace(b"1", b"NaN"): "box.spares can't be nan",
        valid_line.replace(b"1", b"9" * 5000): "not JSON",
        valid_line.replace(b"true", b"1"): "box.blown can't be 1",
        valid_line.replace(b"spares", b"spare"): "Did you mean `box.spares`?",
        valid_line.replace(b"}", b', "box.spares": 2}'): "`box.spares` more than once",
    }
    lines = [
        b"\xef\xbb\xbf" + valid_line + b"\r",
        b"",
        *invalid_lines,
        valid_line.replace(b"1", b"0"),
        valid_line,
    ]
    output = run(model_file(FUSE), "--stdio", "--set", "box.delivery=0", input=b"\n".join(lines))
    first, *errors, stop, last = map(json.loads, output.splitlines())
    answer = {"action": "box.replace()", "status": "reconfiguring", "failing": ["box.Powered"]}
    assert first == last == answer
    for error, message in zip(errors, invalid_lines.values(), strict=True):
        assert [*error] == ["error"]
        assert message in error["error"]
    assert (stop["action"], stop["status"], stop["proven"]) == (None, "stopped", True)


def test_standalone_stdio_flushes_each_answer(festo, tmp_path):
    result = CliRunner().invoke(main, ["generate", str(festo), "--standalone", "-o", str(tmp_path)])
    assert result.exit_code == 0
    script = "import sys; sys.modules['umlrl'] = None; from festo.__main__ import main; main()"
    command = [sys.executable, "-c", script, "run", "--stdio"]
    pipe = subprocess.PIPE
    with subprocess.Popen(command, cwd=tmp_path, stdin=pipe, stdout=pipe, text=True) as child:
        for state, key in ((SAFE, "action"), (BROKEN | {"line.p": 0}, "error"), (SAFE, "action")):
            print(json.dumps(state), file=child.stdin, flush=True)
            assert key in json.loads(child.stdout.readline())
    assert child.returncode == 0


def test_invalid_run_options_create_no_file(run, festo, tmp_path):
    run(festo, "--stdio", "--steps", 3, code=2)
    assert "0..12" in run(festo, "--state", "line.np=99", code=1)
    assert "can't be read" in run(festo, "--policy", "missing.policy", code=1)
    assert not [*tmp_path.iterdir()]
