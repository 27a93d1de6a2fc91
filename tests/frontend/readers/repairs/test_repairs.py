"""Incomplete and ill-formed exported state machines run under assumptions."""

import pytest
from frontend.readers.random_walk import walk_randomly
from frontend.readers.samples import (
    build_attribute,
    build_element,
    build_opaque,
    build_pump,
    build_region,
    build_state,
    build_transition,
    build_xmi,
    read_valid_sample,
)

import umlrl
from umlrl.frontend.readers.notations.durations import parse_duration
from umlrl.pipeline.artifacts import ModelSource
from umlrl.pipeline.build import build_model


@pytest.mark.parametrize(
    ("text", "seconds"),
    [
        ("t#250ms", "0.25"),
        ("TIME#1m30s", "90"),
        ("T#1d_2h", "93600"),
        ("(2 min, 10 s)", "130"),
        ("0,5 Seconds", "0.5"),
        ("PT1M30S", "90"),
        ("tm(1500)", "1.5"),
        ("5 apples", None),
        ("5s + delay", None),
        ("", None),
    ],
)
def test_duration_is_parsed_to_seconds(text, seconds):
    assert parse_duration(text) == seconds


@pytest.mark.parametrize(
    ("marks", "entry", "activity"),
    [("", None, "a := 1"), ('soil = "b := 2"', "b := 2", None), ("ignore = true", None, None)],
)
def test_marks_file_replaces_do_activity(tmp_path, marks, entry, activity):
    content = build_pump("", off_content=build_opaque("doActivity", "a := 1"))
    model = read_valid_sample(tmp_path, content, marks and f'["Pump::do / a := 1"]\n{marks}')
    off = model.machines[0].transitions[0].target
    assert [text and text.text for text in (off.entry, off.activity)] == [entry, activity]


@pytest.mark.parametrize(("name", "guard"), [("p", "p"), ("Constraint1", None)])
def test_guard_without_text_uses_its_name(tmp_path, name, guard):
    model = read_valid_sample(
        tmp_path, build_pump(build_transition("Off", "On", "go", content=f'<guard name="{name}"/>'))
    )
    actual = model.machines[0].transitions[-1].guard
    assert (actual and actual.text) == guard


def build_pseudostate(name, kind):
    return f'<subvertex xmi:type="uml:Pseudostate" xmi:id="{name}" name="{name}" kind="{kind}"/>'


def build_final_state(name):
    return f'<subvertex xmi:type="uml:FinalState" xmi:id="{name}" name="{name}"/>'


def build_states(names):
    return "".join(map(build_state, names.split()))


def build_machine(name, regions, tag="ownedBehavior"):
    return f'<{tag} xmi:type="uml:StateMachine" name="{name}">{regions}</{tag}>'


def build_event_transition(source, target, event, **options):
    return build_transition(source, target, content=f'<trigger event="{event}Event"/>', **options)


def build_signal(name, content=""):
    event = build_element("SignalEvent", f"{name}Event", xml_attributes=f'signal="{name}"')
    return build_element("Signal", name, content) + event


class UnitEnv:
    """An environment for one object of a class with the integer `n` and the machine `Mode`."""

    def __init__(self, directory, regions, siblings="", members="", marks=""):
        content = build_attribute("n", content='<defaultValue xmi:type="uml:LiteralInteger"/>')
        path = directory / "unit.xmi"
        content += members + build_machine("Mode", regions)
        path.write_text(build_xmi(build_element("Class", "Unit", content) + siblings))
        path.with_suffix(".marks.toml").write_text(marks)
        self.assumptions = {
            (assumption.kind, assumption.element)
            for assumption in build_model(ModelSource(path)).assumptions
        }
        self.env = umlrl.make(path, compiled=False)
        self.env.reset(seed=0)

    def run_calls(self, *calls):
        """Make each call, where "" is one tick, and return the names of the active states."""
        for call in calls:
            name = f"unit.{call}" if "(" in call else f"unit.{call}()" if call else "noAction"
            assert not self.env.step(name)[4]["invalid"]
        return {value for value in self.env.state.values() if isinstance(value, str)}


@pytest.mark.parametrize(
    ("transitions", "expected"),
    [
        (build_transition("B", "A", "go"), "B"),
        (build_transition("B", "A", "go") + build_transition("A", "B", "back"), "A"),
    ],
)
def test_region_starts_in_the_state_that_nothing_enters(tmp_path, transitions, expected):
    unit = UnitEnv(tmp_path, f"<region>{build_states('A B')}{transitions}</region>")
    assert unit.run_calls() == {expected}
    assert unit.assumptions == {("initial-state", f"Unit::{expected}")}


def test_initial_pseudostate_whose_target_has_no_other_entry_is_selected(tmp_path):
    second = build_pseudostate("other", "initial") + build_transition("other", "B")
    unit = UnitEnv(
        tmp_path, build_region("A", build_states("A B") + second + build_transition("B", "A", "go"))
    )
    assert [unit.run_calls(), unit.run_calls("go")] == [{"B"}, {"A"}]


def test_guard_of_initial_transition_is_awaited(tmp_path):
    content = (
        build_pseudostate("Boot", "initial")
        + build_state("A")
        + build_transition("Boot", "A", guard="n > 0")
    )
    increment = '<ownedOperation name="add" xmi:id="add"/>'
    marks = '["Unit::add"]\nbody = "n := 1"'
    unit = UnitEnv(tmp_path, f"<region>{content}</region>", members=increment, marks=marks)
    assert [unit.run_calls(""), unit.run_calls("add")] == [{"Boot"}, {"A"}]


def test_transition_into_initial_pseudostate_restarts_the_region(tmp_path):
    cycle = build_transition("A", "B", "go") + build_transition("B", "toA", "again")
    unit = UnitEnv(tmp_path, build_region("A", build_states("A B") + cycle))
    assert [unit.run_calls("go"), unit.run_calls("again")] == [{"B"}, {"A"}]


@pytest.mark.parametrize("vertex", [build_final_state("X"), build_pseudostate("X", "choice")])
def test_vertex_with_triggered_outgoing_transition_is_a_state(tmp_path, vertex):
    cycle = build_transition("A", "X", "go") + build_transition("X", "A", "back")
    unit = UnitEnv(tmp_path, build_region("A", build_state("A") + vertex + cycle))
    assert [unit.run_calls("go", ""), unit.run_calls("back")] == [{"X"}, {"A"}]
    assert unit.assumptions == {("repair", "Unit::Mode: X")}


def test_dead_end_pseudostate_is_a_state(tmp_path):
    content = (
        build_state("A") + build_pseudostate("X", "junction") + build_transition("A", "X", "go")
    )
    assert UnitEnv(tmp_path, build_region("A", content)).run_calls("go") == {"X"}


@pytest.mark.parametrize("order", [("full", "hot"), ("hot", "full")])
def test_fork_in_one_region_runs_its_branches_in_parallel(tmp_path, order):
    content = build_states("Shut Fill Heat Hold Done") + build_pseudostate("f", "fork")
    content += build_pseudostate("j", "join") + build_transition("Shut", "f", "go")
    content += build_transition("f", "Fill") + build_transition("Fill", "j", "full")
    content += build_transition("f", "Heat") + build_transition("Heat", "Hold", "warm")
    content += build_transition("Hold", "j", "hot") + build_transition("j", "Done")
    unit = UnitEnv(tmp_path, build_region("Shut", content))
    assert unit.run_calls("go") == {"Parallel", "Fill", "Heat"}
    assert unit.run_calls("warm") == {"Parallel", "Fill", "Hold"}
    assert "Done" not in unit.run_calls(order[0], "")
    assert unit.run_calls(order[1]) == {"Done"}


def test_join_of_exclusive_states_merges_them(tmp_path):
    content = (
        build_states("A B Done") + build_pseudostate("j", "join") + build_transition("A", "B", "go")
    )
    content += (
        build_transition("A", "j", "skip")
        + build_transition("B", "j", "end")
        + build_transition("j", "Done")
    )
    assert UnitEnv(tmp_path, build_region("A", content)).run_calls("skip") == {"Done"}
    assert UnitEnv(tmp_path, build_region("A", content)).run_calls("go", "end") == {"Done"}


def test_transition_between_top_regions_restarts_the_other_regions(tmp_path):
    first = build_region(
        "A",
        build_states("A B") + build_transition("A", "B", "go") + build_transition("B", "D", "jump"),
    )
    unit = UnitEnv(tmp_path, first + build_region("C", build_states("C D")))
    assert unit.run_calls("go", "jump") == {"Active", "A", "D"}


def test_several_else_transitions_are_alternatives(tmp_path):
    content = (
        build_states("A B C D")
        + build_pseudostate("c", "choice")
        + build_transition("A", "c", "go")
    )
    content += build_transition("c", "B", guard="n > 0") + build_transition("c", "C", guard="else")
    content += build_transition("c", "D", guard="else") + build_transition("C", "A", "back")
    env = UnitEnv(tmp_path, build_region("A", content + build_transition("D", "A", "back"))).env
    assert {state["unit.Mode"] for state in walk_randomly(env, 80)} == {"A", "C", "D"}


def test_missing_end_is_taken_from_incoming_or_else_omitted(tmp_path):
    content = build_state("A") + build_state("B", xml_attributes='incoming="t"')
    content += '<transition xmi:id="t" source="A"><trigger name="go"/></transition>'
    content += '<transition source="B"><trigger name="back"/></transition>'
    unit = UnitEnv(tmp_path, build_region("A", content))
    assert (unit.env.action_names, unit.run_calls("go")) == (["noAction", "unit.go()"], {"B"})
    assert unit.assumptions == {("omission", "Unit::Mode: B -> ?")}


def test_transition_name_is_its_trigger_unless_ignored(tmp_path):
    content = build_states("A B") + build_transition("A", "B", xml_attributes='name="go"')
    unit = UnitEnv(tmp_path, build_region("A", content))
    assert [unit.run_calls(""), unit.run_calls("go")] == [{"A"}, {"B"}]
    marks = '["Unit::Mode: A -> B go"]\nignore = true'
    assert UnitEnv(tmp_path, build_region("A", content), marks=marks).run_calls("") == {"B"}


def test_yes_and_no_branches_use_choice_name_as_guard(tmp_path):
    content = (
        build_states("A B C")
        + build_pseudostate("full?", "choice")
        + build_transition("A", "full?", "go")
    )
    content += build_transition("full?", "B", xml_attributes='name="yes"')
    content += build_transition("full?", "C", xml_attributes='name="no"')
    for is_full, expected in ((True, "B"), (False, "C")):
        unit = UnitEnv(tmp_path, build_region("A", content))
        unit.env.state = {"unit.full": is_full}
        assert unit.run_calls("go") == {expected}


def test_unnamed_trigger_is_named_after_its_target(tmp_path):
    content = build_states("A B") + build_transition("A", "B", content="<trigger/>")
    assert UnitEnv(tmp_path, build_region("A", content)).run_calls("toB") == {"B"}


@pytest.mark.parametrize(
    ("label", "marks", "tick_count"),
    [
        ("[after(t#3s)]", "", 3),
        ("[after(T#2000ms) AND n = 0]", "", 2),
        ("after(3 s without input) /", "", 3),
        ("after(TIMEOUT) /", "", 5),
        ("[after(TIMEOUT)]", '["Unit::TIMEOUT"]\nocl = 2', 2),
    ],
)
def test_delay_elapses_after_the_expected_ticks(tmp_path, label, marks, tick_count):
    content = build_states("A B") + build_transition("A", "B", xml_attributes=f'name="{label}"')
    unit = UnitEnv(tmp_path, build_region("A", content), marks=marks)
    assert [unit.run_calls("") for _ in range(tick_count)] == [{"A"}] * (tick_count - 1) + [{"B"}]


def test_machine_without_labels_spends_time_in_each_state(tmp_path):
    content = build_states("A B C") + build_transition("A", "B") + build_transition("B", "C")
    env = UnitEnv(tmp_path, build_region("A", content)).env
    assert list(dict.fromkeys(state["unit.Mode"] for state in walk_randomly(env, 60))) == [*"ABC"]


def test_any_receive_event_matches_messages_that_its_state_does_not_name(tmp_path):
    content = build_states("Idle Busy Error") + build_event_transition("Idle", "Busy", "go")
    content += build_event_transition("Busy", "Idle", "stop") + build_event_transition(
        "Idle", "Error", "any"
    )
    siblings = (
        build_signal("go") + build_signal("stop") + build_element("AnyReceiveEvent", "anyEvent")
    )
    unit = UnitEnv(tmp_path, build_region("Idle", content), siblings)
    assert sorted(unit.env.action_names) == ["noAction", "unit.go()", "unit.stop()"]
    assert [unit.run_calls(call) for call in ("go", "stop", "stop")] == [
        {"Busy"},
        {"Idle"},
        {"Error"},
    ]


def test_signal_matches_triggers_of_its_generalizations(tmp_path):
    siblings = build_signal("Alarm") + build_signal("Fire", '<generalization general="Alarm"/>')
    siblings += build_signal("Blaze", '<generalization general="Fire"/>')
    content = (
        build_states("A B")
        + build_event_transition("A", "B", "Alarm")
        + build_event_transition("B", "A", "Fire")
    )
    unit = UnitEnv(tmp_path, build_region("A", content), siblings)
    assert unit.run_calls("Blaze") == {"B"}
    assert unit.env.step("unit.Alarm()")[4]["invalid"]
    assert unit.run_calls("Blaze") == {"A"}


def test_signal_attribute_is_a_parameter(tmp_path):
    effect = "n = urgent ? 2 : 1;"
    content = build_states("A B") + build_event_transition("A", "B", "Alarm", effect=effect)
    unit = UnitEnv(
        tmp_path,
        build_region("A", content),
        build_signal("Alarm", build_attribute("urgent", "Boolean")),
    )
    assert (unit.run_calls("Alarm(true)"), unit.env.state["unit.n"]) == ({"B"}, 2)


def test_parameter_list_is_dropped_unless_it_distinguishes_triggers(tmp_path):
    names = ("setTime(t)", "key(UP)", "key(DOWN)")
    content = build_state("A") + "".join(build_transition("A", "A", name) for name in names)
    actions = UnitEnv(tmp_path, build_region("A", content)).env.action_names
    assert actions[1:] == ["unit.setTime()", "unit.key(UP)()", "unit.key(DOWN)()"]


def test_do_activity_machine_runs_inside_its_state(tmp_path):
    inner = build_states("Low") + build_state("High", build_opaque("entry", "n = 1;"))
    pulse = build_machine(
        "Pulse", build_region("Low", inner + build_transition("Low", "High", "rise")), "doActivity"
    )
    content = (
        build_state("Shut") + build_state("Open", pulse) + build_transition("Shut", "Open", "open")
    )
    unit = UnitEnv(
        tmp_path, build_region("Shut", content + build_transition("Open", "Shut", "shut"))
    )
    assert (unit.run_calls("open", "rise"), unit.env.state["unit.n"]) == ({"Open", "High"}, 1)
    assert [unit.run_calls("shut"), unit.run_calls("open")] == [{"Shut"}, {"Open", "Low"}]


def test_do_activity_that_calls_a_machine_awaits_its_end(tmp_path):
    steps = (
        build_state("Down")
        + build_final_state("Picked")
        + build_transition("Down", "Picked", "grip")
    )
    members = '<ownedOperation name="pick"/>' + build_machine(
        "Unit_pick", build_region("Down", steps)
    )
    content = build_state("Wait") + build_state("Picking", build_opaque("doActivity", "pick()"))
    content += build_transition("Wait", "Picking", "go") + build_transition("Picking", "Wait")
    unit = UnitEnv(tmp_path, build_region("Wait", content), members=members)
    for _ in range(2):
        assert [unit.run_calls("go", ""), unit.run_calls("grip")] == [{"Picking", "Down"}, {"Wait"}]


def test_machine_named_after_an_operation_starts_when_it_is_called(tmp_path):
    steps = (
        build_state("Down")
        + build_final_state("Picked")
        + build_transition("Down", "Picked", "grip")
    )
    members = '<ownedOperation name="pick"/>' + build_machine(
        "Unit_pick", build_region("Down", steps)
    )
    unit = UnitEnv(tmp_path, build_region("Wait", build_state("Wait")), members=members)
    assert unit.run_calls("") == {"Idle"}
    assert unit.run_calls("pick", "pick") == {"Running", "Down"}
    assert unit.run_calls("grip") == {"Idle"}


def test_untyped_parameter_that_nothing_reads_gets_values(tmp_path):
    members = '<ownedOperation name="go"><ownedParameter name="reason"/></ownedOperation>'
    content = build_states("A B") + build_transition("A", "B", "go")
    assert UnitEnv(tmp_path, build_region("A", content), members=members).run_calls("go(0)") == {
        "B"
    }


def test_cyclic_history_default_leads_to_new_state(tmp_path):
    inner = build_region("B", build_state("B") + build_pseudostate("H", "deepHistory"))
    content = build_state("A") + build_state("Outer", inner) + build_transition("A", "H", "go")
    unit = UnitEnv(tmp_path, build_region("A", content + build_transition("H", "H", guard="n > 0")))
    assert unit.run_calls("go") == {"Outer", "Start"}


def test_enterprise_architect_machine_as_transition_end_is_a_submachine_state(tmp_path):
    outer = build_region("A", build_states("A B") + build_transition("A", "Inner", "go"))
    content = build_element("StateMachine", "Outer", outer) + build_transition("Inner", "B", "end")
    content += build_element("StateMachine", "Inner", build_region("X", build_state("X")))
    header = '<xmi:Documentation exporter="Enterprise Architect"/>'
    (tmp_path / "plant.xmi").write_text(build_xmi(content, before=header))
    env = umlrl.make(tmp_path / "plant.xmi", compiled=False)
    env.reset(seed=0)
    env.step("outer.go()")
    assert set(env.state.values()) == {"Inner", "X"}
    env.step("outer.end()")
    assert set(env.state.values()) == {"B", None}


def test_ownerless_machine_gets_object_when_file_has_instances(tmp_path):
    door = build_element(
        "StateMachine",
        "Door",
        build_region("A", build_states("A B") + build_transition("A", "B", "go")),
    )
    tank = build_element("Class", "Tank") + build_element(
        "InstanceSpecification", "t", "", 'classifier="Tank"'
    )
    (tmp_path / "plant.xmi").write_text(build_xmi(door + tank))
    assert umlrl.make(tmp_path / "plant.xmi").action_names == ["noAction", "door.go()"]


def test_foreign_stereotypes_may_differ_between_triggers_of_one_name(tmp_path):
    content = build_transition("Off", "On", "go", xml_attributes='xmi:id="one"')
    content += build_transition("On", "Off", "go", xml_attributes='xmi:id="two"')
    owners = '<p:Owner base_Element="one" by="Ann"/><p:Owner base_Element="two" by="Bob"/>'
    model = read_valid_sample(
        tmp_path, build_pump(content).replace("</xmi:XMI>", f"{owners}</xmi:XMI>")
    )
    assert list(model.machines[0].get_trigger_operations()) == ["go"]
