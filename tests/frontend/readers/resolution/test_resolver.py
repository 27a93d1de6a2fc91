"""The unresolved elements and foreign texts of an imported model, and how they are resolved."""

import pytest
from click.testing import CliRunner
from frontend.readers.samples import (
    build_attribute,
    build_comment,
    build_element,
    build_opaque,
    build_pump,
    build_transition,
    build_xmi,
    get_last_transition,
    get_mark_values,
    read_sample,
    read_valid_sample,
)

from umlrl.cli import main


def build_timed_pump(value, relative="true"):
    when = f'<when><expr xmi:type="uml:LiteralString" value="{value}"/></when>'
    event = build_element("TimeEvent", "t", when, f'isRelative="{relative}"')
    return build_pump(build_transition("Off", "On", content='<trigger event="t"/>'), siblings=event)


ENDS = '<ownedEnd type="Pump"><upperValue value="lots"/></ownedEnd><ownedEnd type="Pump"/>'
RULE = f"<ownedRule>{build_opaque('specification', '1 = 1')}</ownedRule>"
UNLISTED_CONDITION = f'<ownedOperation name="f">{RULE}</ownedOperation>'
MISSING_PARENT = '<generalization><general href="absent.uml#Base"/></generalization>'
RULE = f"<ownedRule>{build_opaque('specification', 'a > 1', 'OCL')}</ownedRule>"
UNRESOLVED_CASES = {
    "guard or not": (
        build_pump(build_transition("Off", "On", "go", content=RULE)),
        "Pump::guard? a > 1",
    ),
    "state invariant or not": (build_pump("", off_content=RULE), "Pump::invariant? a > 1"),
    "constraint on the model": (build_pump("", siblings=RULE), "Pump::a > 1"),
    "constraint on a region": (build_pump(RULE), "Pump::a > 1"),
    "trigger at the start": (
        build_pump("").replace('target="Off" >', 'target="Off"><trigger name="create"/>'),
        "Pump::Mode: initial -> Off: trigger",
    ),
    "bounds": (
        build_pump("", siblings=build_element("Association", "Feeds", ENDS)),
        "Pump::Feeds: multiplicity",
    ),
    "pre or post": (build_xmi(build_element("Class", "A", UNLISTED_CONDITION)), "A::1 = 1"),
    "absent parent": (build_xmi(build_element("Class", "A", MISSING_PARENT)), "A::< Base"),
    "condition as a name": (
        build_pump(build_transition("Off", "On", xml_attributes='name="NOT full"')),
        "Pump::full",
    ),
    "prose": (
        build_pump(build_transition("Off", "On", "go", "the tank is full")),
        "Pump::the tank is full",
    ),
    "quotes": (build_pump(build_transition("Off", "On", "go", "is 'on' now")), "Pump::is 'on' now"),
    "side effect": (build_pump(build_transition("Off", "On", "go", "a-- > 0")), "Pump::a-- > 0"),
    "octal": (build_pump(build_transition("Off", "On", "go", "a == 010")), "Pump::a == 010"),
    "unknown call": (
        build_pump(build_transition("Off", "On", "go", effect="beep();")),
        "Pump::beep()",
    ),
    "unknown name": (build_pump(build_transition("Off", "On", "go", effect="c = 1")), "Pump::c"),
    "deferred": (
        build_pump("", off_content='<deferrableTrigger name="go"/>'),
        "Pump::Off: go / defer",
    ),
    "absolute": (build_timed_pump("12:00", "false"), "Pump::at 12:00"),
    "no end": (build_pump('<transition source="Off"/>'), "Pump::Mode: Off -> ?"),
    "no name": (
        build_pump(build_transition("Off", "On", content="<trigger/>")),
        "Pump::Mode: Off -> On",
    ),
}


STRUCTURAL_CASES = ("guard or not", "state invariant or not", "trigger at the start", "deferred")
STRUCTURAL_CASES += ("absolute", "no end", "no name", "absent parent")
STRUCTURAL_CASES += ("constraint on the model", "constraint on a region", "bounds", "pre or post")


@pytest.mark.parametrize("case", STRUCTURAL_CASES)
def test_unresolved_element_is_assumed_until_its_table_ignores_it(tmp_path, case):
    content, table = UNRESOLVED_CASES[case]
    diagnostics = read_sample(tmp_path, content)[1]
    assert (diagnostics.errors, [assumption.element for assumption in diagnostics.assumptions]) == (
        [],
        [table],
    )
    diagnostics = read_sample(tmp_path, content, f'["{table}"]\nignore = true')[1]
    assert (diagnostics.errors, diagnostics.assumptions) == ([], [])


@pytest.mark.parametrize(
    "case", [case for case in UNRESOLVED_CASES if case not in STRUCTURAL_CASES]
)
def test_foreign_text_is_assumed_until_init_confirms_it(tmp_path, case):
    content, table = UNRESOLVED_CASES[case]
    diagnostics = read_sample(tmp_path, content)[1]
    assert (diagnostics.errors, [assumption.element for assumption in diagnostics.assumptions]) == (
        [],
        [table],
    )
    assert diagnostics.assumptions[0].location.line > 0
    (tmp_path / "plant.marks.toml").unlink(missing_ok=True)
    assert CliRunner().invoke(main, ["init", str(tmp_path / "plant.xmi")]).exit_code == 0
    diagnostics = read_sample(tmp_path, content, (tmp_path / "plant.marks.toml").read_text())[1]
    assert (diagnostics.errors, diagnostics.assumptions) == ([], [])


def test_marks_file_supplies_texts_ends_and_delays(tmp_path):
    def read_with_table(case, line):
        content, table = UNRESOLVED_CASES[case]
        return read_valid_sample(tmp_path, content, f'["{table}"]\n{line}')

    assert get_last_transition(read_with_table("prose", 'ocl = "a > 9"')).guard.text == "a > 9"
    replaced = read_valid_sample(
        tmp_path, UNRESOLVED_CASES["unknown call"][0], '["Pump::beep();"]\nsoil = "b := 1"'
    )
    assert get_last_transition(replaced).effect.text == "b := 1"
    assert str(get_last_transition(read_with_table("no end", 'target = "On"'))) == "Off -> On"
    assert (
        get_last_transition(read_with_table("no name", 'trigger = "go"')).triggers[0].operation.name
        == "go"
    )
    assert get_mark_values(
        get_last_transition(read_with_table("absolute", "ocl = 30")).triggers[0].operation
    ) == {"Event": {"after": "30"}}


def test_marks_file_assigns_role_of_ambiguous_constraint(tmp_path):
    marks = '["Pump::guard? a > 1"]\nocl = "a > 2"\n["Pump::a > 1"]\nocl = "b > 3"'
    model = read_valid_sample(
        tmp_path,
        build_pump(build_transition("Off", "On", "go", content=RULE), siblings=RULE),
        marks,
    )
    assert get_last_transition(model).guard.text == "a > 2"
    assert [invariant.condition.text for invariant in model.classes[0].invariants] == ["b > 3"]


def test_ignoring_only_trigger_removes_transition(tmp_path):
    content = build_pump(build_transition("Off", "On", "go"))
    whole_transition = (content, "Pump::Mode: Off -> On")
    for text, table in (
        UNRESOLVED_CASES["absolute"],
        UNRESOLVED_CASES["no name"],
        (content, "Pump::go"),
        whole_transition,
    ):
        model = read_valid_sample(tmp_path, text, f'["{table}"]\nignore = true')
        assert [transition.source.kind for transition in model.machines[0].transitions] == [
            "initial"
        ]


@pytest.mark.parametrize(
    ("delay", "seconds"),
    [("5", "5"), ("250 ms", "0.25"), ("after(2 min)", "120"), ("a + 1", "a + 1")],
)
def test_relative_time_is_converted_to_seconds(tmp_path, delay, seconds):
    assert (
        get_last_transition(read_valid_sample(tmp_path, build_timed_pump(delay)))
        .triggers[0]
        .when.text
        == seconds
    )


def test_label_in_transition_name_is_parsed(tmp_path):
    transition = get_last_transition(
        read_valid_sample(
            tmp_path,
            build_pump(build_transition("Off", "On", xml_attributes='name="go [a > 1] / b++"')),
        )
    )
    assert (transition.triggers[0].name, transition.guard.text) == ("go", "a > 1")
    assert transition.effect.text == "self.b := b + 1"


def test_unknown_type_warns_until_marks_file_sets_it(tmp_path):
    default = '<defaultValue xmi:type="uml:LiteralString" value="3"/>'
    content = build_xmi(build_element("Class", "A", build_attribute("n", "count_t", default)))
    (warning,) = read_sample(tmp_path, content)[1]
    assert "`count_t`" in warning.message
    model = read_valid_sample(tmp_path, content, '["A::n"]\ntype = "Integer"')
    assert model.classes[0].attributes[0].initial.expression.value == 3


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (
            build_pump("", off_content=build_comment("@Goal()")),
            "@Goal has no effect on this State, `Off`",
        ),
        (
            build_pump(build_transition("Off", "On", content=build_comment('@Event(rate="2")'))),
            "@Event has no effect on this Transition",
        ),
    ],
    ids=["state", "transition with no trigger"],
)
def test_mark_on_unsupported_element_is_reported_as_omission(tmp_path, content, message):
    diagnostics = read_sample(tmp_path, content)[1]
    assert [diagnostic.message for diagnostic in diagnostics] == [message]
    assert message in [assumption.message for assumption in diagnostics.assumptions]


def test_ocl_in_a_comment_blocks_export_until_it_is_confirmed(tmp_path):
    path = tmp_path / "pump.xmi"
    transitions = build_transition("Off", "On", "go") + build_transition("On", "Off", "halt")
    note = build_comment("context Pump inv Never: false")
    path.write_text(build_pump(transitions, off_content=note), encoding="utf-8")
    export = ["export", str(path), "--to", "python"]
    result = CliRunner().invoke(main, export)
    assert result.exit_code == 1
    assert "omission (1)" in result.stderr
    assert CliRunner().invoke(main, ["init", str(path)]).exit_code == 0
    assert CliRunner().invoke(main, export).exit_code == 0
