"""An element that the marks file ignores has no effect on the environment."""

import pytest
from frontend.readers.samples import (
    build_attribute,
    build_element,
    build_opaque,
    build_pump,
    build_region,
    build_state,
    build_transition,
    read_sample,
)

import umlrl

PUMPS = """
model Pumps
class Pump
attributes
  level : Integer init = 0
  spare : Tuple(valve : Valve)
operations
  fill() begin self.level := 1 end
  start() begin end
statemachines
  psm Mode
  states
    new:initial
    Off
    On
  transitions
    new -> Off { create }
    Off -> On { start() }
    On -> On { fill() }
  end
end
class FastPump < Pump
operations
  fill() begin self.level := 2 end
end
class Valve
attributes
  open : Boolean init = false
operations
  toggle() begin self.open := not self.open end
end
associationclass Hose between Pump[*] role pumps  Valve[*] role valves end
class LongHose < Hose end
association Spare between Pump[*] role owners  Hose[*] role hoses end
constraints
context Pump inv Low: level < 2
"""
OBJECTS = "!new FastPump('pump')"


def format_ignore_tables(*names):
    return "".join(f'["{name}"]\nignore = true\n' for name in names)


def make_env(path, marks):
    path.with_suffix(".marks.toml").write_text(marks)
    env = umlrl.make(path)
    env.reset(seed=0)
    return env


def list_actions(env):
    return [name for name in env.action_names[1:] if ".set(" not in name]


def run_action(env, name):
    info = env.step(env.action_names.index(name))[-1]
    return env.state, info


@pytest.fixture
def make_xmi_env(tmp_path):
    def make_from_text(text, marks):
        (tmp_path / "plant.xmi").write_text(text)
        return make_env(tmp_path / "plant.xmi", marks)

    return make_from_text


def add_features(text, features):
    return text.replace("<ownedAttribute", features + "<ownedAttribute", 1)


def build_operation(name, body):
    method = build_opaque("method", body, "SOIL", "OpaqueBehavior")
    return f"<ownedOperation name='{name}'>{method}</ownedOperation>"


def test_ignoring_operation_removes_its_overrides_and_triggers(model_file):
    env = make_env(model_file(PUMPS, OBJECTS), format_ignore_tables("Pump::fill"))
    assert list_actions(env) == ["pump.start()"]


def test_ignoring_override_restores_inherited_operation(model_file):
    marks = format_ignore_tables("FastPump::fill", "Pump::Mode")
    env = make_env(model_file(PUMPS, OBJECTS), marks)
    assert run_action(env, "pump.fill()")[0] == {"pump.level": 1}


@pytest.mark.parametrize(("marks", "level"), [("", 0), (format_ignore_tables("Pump::Low"), 2)])
def test_ignored_invariant_does_not_block(model_file, marks, level):
    env = make_env(model_file(PUMPS, OBJECTS), marks + format_ignore_tables("Pump::Mode"))
    assert run_action(env, "pump.fill()")[0]["pump.level"] == level


@pytest.mark.parametrize("marks", [format_ignore_tables("Valve"), 'only = ["FastPump"]'])
def test_ignoring_class_removes_its_associations_and_features_of_its_type(tmp_path, marks):
    model, diagnostics = read_sample(tmp_path, PUMPS, marks, name="pumps.use")
    assert not diagnostics.errors and not model.associations
    assert [cls.name for cls in model.classes] == ["Pump", "FastPump"]
    assert list(model.classes[0].get_all_attributes()) == ["level"]


@pytest.mark.parametrize("is_declared", [False, True])
@pytest.mark.parametrize(
    "transitions",
    [
        build_transition("Off", "On", "go"),
        build_transition("Off", "On", xml_attributes="name='go'"),
        build_transition("Off", "On", "go") + build_transition("On", "Off", "stop", effect="go"),
    ],
    ids=["trigger", "transition name", "text of the same name"],
)
def test_ignored_trigger_is_not_an_action(make_xmi_env, transitions, is_declared):
    text = build_pump(transitions + build_transition("Off", "On", "stop"))
    text = add_features(text, build_operation("go", "self.a := 1") * is_declared)
    assert list_actions(make_xmi_env(text, format_ignore_tables("Pump::go"))) == ["pump.stop()"]


@pytest.mark.parametrize("table", ["Pump::go", "go"])
def test_ignored_trigger_or_signal_is_removed_from_subclass_machine(make_xmi_env, table):
    states = build_region("Idle", build_state("Idle") + build_transition("Idle", "Idle", "go"))
    machine = f"<ownedBehavior xmi:type='uml:StateMachine' name='Sub'>{states}</ownedBehavior>"
    subclass = build_element("Class", "FastPump", "<generalization general='Pump'/>" + machine)
    siblings = subclass + build_element("Signal", "go", build_attribute("speed"))
    text = build_pump(
        build_transition("Off", "On", "go") + build_transition("Off", "On", "stop"),
        siblings=siblings,
    )
    actions = list_actions(make_xmi_env(text, format_ignore_tables(table)))
    assert {name.partition(".")[2] for name in actions} == {"stop()"}


def test_ignored_machine_has_no_variable_action_or_behavior(make_xmi_env):
    entry = build_opaque("entry", "a := 5", kind="OpaqueBehavior")
    text = add_features(
        build_pump(build_transition("Off", "On", "go"), entry),
        build_operation("add", "self.a := 1"),
    )
    env = make_xmi_env(text, format_ignore_tables("Pump::Mode"))
    assert list_actions(env) == ["pump.add()"]
    variables = env.state
    assert variables["pump.a"] != 5 and "pump.Mode" not in variables


def test_foreign_call_of_an_ignored_operation_does_nothing(make_xmi_env):
    text = build_pump(build_transition("Off", "On", "go", effect="beep(); b = 2; beep();"))
    text = add_features(text, build_operation("beep", "self.b := 1; self.a := 1"))
    env = make_xmi_env(text, format_ignore_tables("Pump::beep"))
    assert list_actions(env) == ["pump.go()"]
    variables, info = run_action(env, "pump.go()")
    assert variables["pump.b"] == 2 and variables.get("pump.a") != 1
    assert not info.get("outputs")


@pytest.mark.parametrize("usage", [{"effect": "a++;"}, {"guard": "a != 1"}])
def test_ignored_attribute_is_not_inferred_again(tmp_path, usage):
    text = build_pump(build_transition("Off", "On", "go", **usage))
    (error,) = read_sample(tmp_path, text, format_ignore_tables("Pump::a"))[1].errors
    assert error.message == "this text uses `Pump::a`, which is ignored"
