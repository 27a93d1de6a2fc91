"""Scripts are replayed in a fresh session, and must end in the episode's last state."""

import re

import pytest

import umlrl
from umlrl.exports.scripts.episodes import write_trace_script
from umlrl.frontend.scripts import ScriptRunner
from umlrl.frontend.syntax.parser import quote_name
from umlrl.ir.diagnostics import Diagnostics
from umlrl.runtime.envs.trace import simulate_episode


def replay_script(model, script):
    diagnostics = Diagnostics()
    runner = ScriptRunner(umlrl.Session(model), diagnostics)
    runner.run_file(script)
    diagnostics.raise_errors()
    return runner.session


def assert_session_state(session, state):
    """Compare through OCL; `new` has its own names for a pool's objects, so those are counted."""
    exists = {name[:-7]: value for name, value in state.items() if name.endswith(".exists")}
    spares = {name for name in exists if re.fullmatch(r"breaker\d", name)}
    if exists:
        assert session.evaluate("Breaker.allInstances()->size()").value == sum(exists.values())
    for name, value in state.items():
        owner, feature, *rest = name.split(".")
        if owner in spares or not exists.get(owner, True) or str(value) in spares:
            continue
        if feature in ("Status", "Cycle", "Machine") and "history" not in rest and value:
            assert session.evaluate(f"{owner}.oclIsInState({value})").value
        elif not rest and feature != "exists":
            actual = session.evaluate(f"@{owner}.{quote_name(feature)}").value
            if isinstance(value, list):
                names = [obj.name for obj in actual.items]
                assert names == value or (actual.kind == "Set" and set(names) == set(value))
            else:
                assert getattr(actual, "name", actual) == pytest.approx(value), name


def assert_replays(case, directory, seed, steps=25, state=None, plant=None):
    plant = plant or case.plant
    trace = simulate_episode(plant, None, seed, steps, state)
    text = write_trace_script(case.build, plant, trace, directory, seed, state)
    (directory / "trace.soil").write_text(text, encoding="utf-8")
    final_state = trace.start | {
        name: value for step in trace.steps for name, value in step.changes.items()
    }
    assert_session_state(replay_script(case.path, directory / "trace.soil"), final_state)
    events = [name for step in trace.steps for name in step.events]
    assert re.findall("-- Event: (.*)", text) == events
    return text


@pytest.mark.parametrize(
    "name",
    ["festo", "flowline", "autoclave", "cartpole", "sysadmin", "plant6", "repair", "depot", "tank"],
)
def test_random_episodes_replay(case, name, tmp_path):
    steps = 3 if name == "sysadmin" else 25
    texts = {assert_replays(case(name), tmp_path, seed, steps) for seed in range(3)}
    assert len(texts) == 3


def test_script_reaches_machine_start_states_by_calls(case, tmp_path):
    state = {"dm1.Status": "broken", "dm2.Status": "running", "line.np": 9}
    text = assert_replays(case("festo"), tmp_path, 0, 0, state)
    commands = ["dm1.start()", "dm2.start()", "dm1.fail()", "line.np := 9"]
    assert sorted(re.findall("^!(.*)", text, re.MULTILINE)) == sorted(commands)


def test_starts_with_histories_links_and_new_objects_replay(case, tmp_path):
    for name, count in (("autoclave", 3), ("depot", 200), ("repair", 5000)):
        for state in case(name).states[::-count]:
            assert_replays(case(name), tmp_path, 1, 4, state)


def test_parameters_are_set_and_draws_are_arguments(case, tmp_path):
    lake = case("lake")
    plant = lake.plant.with_parameters({"lake.slippery": True})
    text = assert_replays(lake, tmp_path, 0, plant=plant)
    assert "!lake.slippery := true" in text
    moves = re.findall(r"openter agent move\((\S+), (\S+)\)", text)
    assert any(intended != taken for intended, taken in moves)


DOOR = """@Task(until="horizon") model Door
class Door
attributes
  @Range(min="0", max="40", edge="clip") turns : Integer init: 0
operations
  turn() post: turns = turns@pre + 3
  @Event(probability="0.5") @Draw(word="choice(Sequence{'a', 'b'})") @Reward(value="1")
  knock(times : Boolean, word : String) pre: times
  open() begin end
statemachines psm Status
  states created:initial shut opened jammed
  transitions created -> shut { create }  shut -> opened { [turns >= 39] open() }
end end
"""


def test_script_reproduces_guarded_start_clipping_and_event_arguments(cli, model_file):
    path = model_file(DOOR)
    state = ["--state", "door.Status=opened", "--state", "door.turns=38"]
    result = cli("simulate", path, "--soil", "trace.soil", "--steps", 12, *state)
    assert result.output.endswith("Wrote trace.soil.\n")
    text = (path.parent / "trace.soil").read_text()
    assert "!new Door('door')" in text
    assert (
        "!door.turns := 41\n!opexit\n-- The value is clipped to its range.\n!door.turns := 40"
        in text
    )
    assert {*re.findall(r"knock\(true, (.*)\)", text)} == {"'a'", "'b'"}
    session = replay_script(path, path.parent / "trace.soil")
    assert_session_state(session, {"door.Status": "opened", "door.turns": 40})

    result = cli("simulate", path, "--soil", "no.soil", "--state", "door.Status=jammed")
    assert result.exit_code == 1
    assert "none were found from the instance to door.Status = jammed" in result.stderr
    assert not (path.parent / "no.soil").exists()


def test_policy_script_repairs_instance_in_fewest_steps(cli, case, tmp_path):
    path, script = case("repair").path, tmp_path / "a directory" / "mend.soil"
    assert "a chain of 4 steps." in cli("export", path, "-o", script).output
    assert case("repair").solution.mean_value == pytest.approx(-4)
    assert not all(replay_script(path, path.with_suffix(".soil")).check().values())
    assert all(replay_script(path, script).check().values())
    # USE refuses `destroy self`, though the interpreter runs it.
    assert ".remove()" not in re.sub("--.*", "", script.read_text())


def test_policy_script_is_empty_if_safe_and_rejected_if_failing(cli, case, model_file):
    assert "Step" not in cli("export", case("festo").path, "--to", "soil").output
    slippery = ["--set", "lake.slippery=true", "--seed", "1"]
    result = cli("export", case("lake").path, "--to", "soil", *slippery)
    assert result.exit_code == 1
    assert "has reached no safe state by step 100" in result.stderr
    path = model_file("""@Task(until="horizon", failure="-10") model M
        class A attributes on : Boolean init: false; burst : Boolean init: false
        operations toggle() post: on = not on@pre
          @Event(after="2") explode() post: burst
          @Failure() failed() : Boolean = burst
        end""")
    assert "the policy fails at step 2" in cli("export", path, "--to", "soil").stderr


def test_completion_transition_is_part_of_triggering_call(cli, case, tmp_path):
    text = case("autoclave").path.read_text("utf-8")
    # With no trigger, the transition out of Heating is taken by the call that enters it.
    (tmp_path / "oven.xmi").write_text(re.sub('<trigger [^>]*"hot"/>', "", text), "utf-8")
    assert cli("simulate", "oven.xmi", "--soil", "trace.soil").exit_code == 0
    assert "autoclave.start()" in (tmp_path / "trace.soil").read_text("utf-8")


def test_script_rejects_change_transition(cli, case, tmp_path):
    text = case("autoclave").path.read_text("utf-8")
    change = (
        '<packagedElement xmi:type="uml:ChangeEvent" xmi:id="always">'
        '<changeExpression xmi:type="uml:LiteralBoolean" value="true"/></packagedElement>'
    )
    text = text.replace('event="hot"', 'event="always"').replace(
        "</uml:Model>", f"{change}</uml:Model>"
    )
    (tmp_path / "oven.xmi").write_text(text, "utf-8")
    result = cli("simulate", "oven.xmi", "--soil", "trace.soil")
    assert result.exit_code == 1
    assert "takes a change or completion transition" in result.stderr
