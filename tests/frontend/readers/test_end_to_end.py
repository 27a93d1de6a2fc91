"""Imported models compile to environments and train policies."""

import shutil
from pathlib import Path

import pytest
from frontend.readers.samples import (
    build_attribute,
    build_element,
    build_opaque,
    build_region,
    build_state,
    build_transition,
    build_xmi,
)

import umlrl
from umlrl.frontend.instances import load_instance
from umlrl.frontend.readers.loader import read_model
from umlrl.ir.diagnostics import Diagnostics
from umlrl.writers.conversion import convert_model

# The first state of this plant's reference values, which come from another implementation.
BROKEN_DRILL_STATE = {
    "dm1.Status": "broken",
    "dm2.Status": "idle",
    "line.mode": "Light1",
    "line.np": 3,
    "line.p": 6,
}
GOAL_STATES = {
    "magicdraw/oven.xml": "Completed",
    "modelio/oven.xmi": "Completed",
    "ea/oven-regions.xml": "HighPower",
    "staruml/dhcp.xmi": "Bound",
    "papyrus/graf-elevator.uml": "8",
}


def list_variables_and_actions(path):
    env = umlrl.make(path).unwrapped
    env.reset(seed=0)
    return list(env.state), list(env.action_names)


def test_festo_has_same_mdp_in_use_xmi_and_after_round_trip(models, tmp_path):
    path = shutil.copy(models / "festo" / "festo.xmi", tmp_path / "festo.xmi")
    expected, values = list_variables_and_actions(models / "festo" / "festo.use"), []
    for name in ("there.use", "back.uml", None):
        assert list_variables_and_actions(path) == expected
        solution = umlrl.solve(path)
        values.append((solution.n_states, round(solution.value(BROKEN_DRILL_STATE), 6)))
        if name:
            model = read_model(path, diagnostics := Diagnostics())
            graph = load_instance(model, path, None, diagnostics).graph
            path = tmp_path / name
            for file, text in convert_model(model, graph, path, diagnostics).items():
                file.write_text(text, encoding="utf-8")
            assert not list(diagnostics)
    assert values == [(4680, 7.945002)] * 3


@pytest.mark.parametrize("file", GOAL_STATES)
def test_real_export_with_marks_file_trains_to_goal(corpus, tmp_path, file):
    path = shutil.copy(corpus / "xmi" / file, tmp_path / file.replace("/", "-"))
    shutil.copy(
        Path(__file__).parent / "marks_files" / f"{path.stem}.toml", path.with_suffix(".marks.toml")
    )
    policy = umlrl.train(path, seed=0, steps=20_000)
    env = umlrl.make(path).unwrapped
    for seed in range(5):
        env.reset(seed=seed)
        terminated = truncated = False
        while not (terminated or truncated):
            action = env.action_names.index(policy.action(env.state))
            _, reward, terminated, truncated, _ = env.step(action)
        assert (terminated, reward) == (True, 10)
        assert GOAL_STATES[file] in env.state.values()


@pytest.mark.parametrize(
    "exit_behavior",
    [
        "begin declare on : Boolean; on := false end",
        "for on in Set{false} do self.b := 1 end",
        "while self.b < 1 do begin declare on : Integer; on := 1; self.b := on end end",
    ],
)
def test_state_behavior_may_shadow_trigger_parameter(tmp_path, exit_behavior):
    parameter = '<ownedParameter name="on"><type href="types#Boolean"/></ownedParameter>'
    go = f'<ownedOperation xmi:id="go" name="go">{parameter}</ownedOperation>'
    off = build_state("Off", build_opaque("exit", exit_behavior, "SOIL", "OpaqueBehavior"))
    self_loop = build_transition(
        "Off", "Off", effect="if on then a := 1 end", content='<trigger event="e"/>'
    )
    machine = f'<ownedBehavior xmi:type="uml:StateMachine">{build_region("Off", off + self_loop)}'
    pump = f"{build_attribute('a')}{build_attribute('b')}{go}{machine}</ownedBehavior>"
    path = tmp_path / "m.xmi"
    path.write_text(
        build_xmi(
            build_element("Class", "Pump", pump)
            + build_element("CallEvent", "e", xml_attributes='operation="go"')
        )
    )
    env = umlrl.make(path, compiled=False).unwrapped
    for action, expected in (("pump.go(false)", 0), ("pump.go(true)", 1)):
        env.reset(seed=0)
        env.step(action)
        assert env.state["pump.a"] == expected


@pytest.mark.parametrize(
    ("kind", "xml_attributes"), [("Class", 'isAbstract="true"'), ("Interface", "")]
)
def test_object_of_abstract_class_is_rejected(tmp_path, kind, xml_attributes):
    instance = build_element("InstanceSpecification", "a1", xml_attributes='classifier="A"')
    subclass = build_element("Class", "B", '<generalization general="A"/>')
    (path := tmp_path / "m.xmi").write_text(
        build_xmi(build_element(kind, "A", xml_attributes=xml_attributes) + instance + subclass)
    )
    with pytest.raises(umlrl.ModelError, match=r"m\.xmi:6.*`a1` is of the abstract class `A`"):
        umlrl.make(path)
