"""The marks file declares and removes elements, and its errors have locations."""

import re

import pytest
from frontend.readers.samples import (
    build_element,
    build_opaque,
    build_pump,
    build_region,
    build_state,
    build_transition,
    build_xmi,
    get_last_transition,
    get_mark_values,
    read_sample,
    read_valid_sample,
)

from umlrl.frontend.readers.loader import summarize_model
from umlrl.writers.marks_file import write_initial_marks


def test_marks_file_declares_features_that_c_text_uses(tmp_path):
    content = build_pump(build_transition("Off", "On", "go", "level(2) > 3", "fill();"))
    marks = """
        Task.horizon = 20
        ["Pump::tank"]
        type = "Integer"
        init = 4
        Range = {min = 0, max = 9}
        ["Pump::level"]
        parameters = {scale = "Integer"}
        type = "Integer"
        query = "tank * scale"
        ["Pump::fill"]
        body = "tank := 9"
        Internal = true
        ["Pump::Running"]
        invariant = "self.oclIsInState(On)"
        ["Pump::Running".Goal]
        ["Pump::go".Event]
        rate = 2.5
    """
    model = read_valid_sample(tmp_path, content, marks)
    (cls,) = model.classes
    assert get_mark_values(model) == {"Task": {"horizon": "20"}}
    assert get_mark_values(cls.attributes[-1]) == {"Range": {"min": "0", "max": "9"}}
    assert get_mark_values(cls.invariants[0]) == {"Goal": {}}
    assert {operation.name: get_mark_values(operation) for operation in cls.operations} == {
        "level": {},
        "fill": {"Internal": {}},
        "go": {"Event": {"rate": "2.5"}},
    }
    assert (summarize_model(model)["attributes"], summarize_model(model)["operations"]) == (4, 0)
    assert model.files[-1].endswith("plant.marks.toml")


def test_ownerless_machine_gets_synthesized_or_named_class(tmp_path):
    machine = build_element(
        "StateMachine",
        "Door",
        build_region("Shut", build_state("Shut") + build_transition("Shut", "Shut", "knock")),
    )
    content = build_xmi(build_element("Class", "House", '<ownedOperation name="knock"/>') + machine)
    model = read_valid_sample(tmp_path, content)
    assert (model.machines[0].owner.name, summarize_model(model)["classes"]) == ("Door", ["House"])
    model = read_valid_sample(tmp_path, content, '[Door]\nclass = "House"')
    assert [cls.name for cls in model.classes] == ["House"]
    assert get_last_transition(model).triggers[0].kind == "call"


def test_initial_key_selects_initial_state(tmp_path):
    content = build_xmi(
        build_element(
            "StateMachine", "Door", f"<region>{build_state('Shut')}{build_state('Ajar')}</region>"
        )
    )
    assert get_last_transition(read_valid_sample(tmp_path, content)).target.name == "Shut"
    assert (
        get_last_transition(
            read_valid_sample(tmp_path, content, '["Door::Ajar"]\ninitial = true')
        ).target.name
        == "Ajar"
    )


def test_only_key_keeps_named_classes_and_their_parents(tmp_path):
    prose = f"<ownedRule>{build_opaque('specification', 'must be tidy')}</ownedRule>"
    content = build_xmi(
        build_element("Class", "A")
        + build_element(
            "Class", "B", '<generalization general="A"/><ownedAttribute name="c" type="C"/>'
        )
        + build_element("Class", "C", prose)
    )
    model = read_valid_sample(tmp_path, content, 'only = ["B"]')
    assert [(cls.name, cls.attributes) for cls in model.classes] == [("A", []), ("B", [])]


@pytest.mark.parametrize(
    ("marks", "line", "pattern"),
    [
        ('\n["Pump::goo".Event]', 2, "nothing named `Pump::goo`.*Pump::go"),
        ('["Pump::go".Evnt]', 1, "no mark or key `Evnt`.*Event"),
        ('["Pump::go".Event]\nprobabilty = 1', 2, "no key `probabilty`.*probability"),
        ('["Pump::go"]\n\nprobability = 1', 3, r'belongs under \["Pump::go".Event\]'),
        ('["Pump::a".Event]', 1, "does not apply to"),
        ("[Pump::go.Event]", 1, "not valid TOML.*needs quotes"),
        ("horizon = 3", 1, "is not inside a table"),
        ('["Pump::a"]\nsoil = "a := 1"', 2, "`soil` doesn't apply"),
        ('["Pump::x"]\ntype = "Integr"', 2, "no type `Integr`.*Integer"),
        ('["Pump::x"]\nquery = "1"', 2, "needs a type"),
        ('["Pump::x"]\n# why\ninvariant = "aa > 0"', 3, "unknown name `aa`"),
        ('["Pump::a"]\nignore = "yes"', 2, "true or false"),
        ('only = ["Pomp"]', 1, "no class `Pomp`.*Pump"),
    ],
)
def test_invalid_marks_file_entry_is_error_at_its_line(tmp_path, marks, line, pattern):
    error = read_sample(tmp_path, build_pump(build_transition("Off", "On", "go")), marks)[1].errors[
        0
    ]
    assert re.search(pattern, f"{error.message} {error.hint}")
    assert (error.location.file.endswith(".toml"), error.location.line) == (True, line)


def test_initial_marks_file_has_no_effect_until_uncommented(tmp_path):
    content = build_pump(build_transition("Off", "On", "go", "p"))
    model, diagnostics = read_sample(tmp_path, content)
    text = write_initial_marks(model)
    assert read_sample(tmp_path, content, text)[1].errors == diagnostics.errors
    lines = [line[2:] for line in text.splitlines() if re.match(r"# (\[|\w+ = )", line)]
    model = read_valid_sample(tmp_path, content, "\n".join(lines).replace("<state>", "On"))
    assert [invariant.name for invariant in model.classes[0].invariants] == ["Reached"]


def test_initial_marks_file_suggests_argument_values_and_bins(tmp_path):
    text = """model M class A attributes t : Real; on : Boolean
    operations @Draw(n="uniform(1, 2)") heat(d : Real, n : Integer) begin self.t := d end end"""
    marks = write_initial_marks(read_valid_sample(tmp_path, text, name="m.use"))
    assert '# ["A::heat".Choose]\n# d = "Sequence{<values>}"\n\n' in marks
    assert '# ["A::heat".Draw]\n# d = "uniform(<low>, <high>)"\n\n' in marks
    assert '# ["A::t".Range]\n# min = 0\n# max = 10\n# bins = 10\n' in marks
    assert '# ["A::on".Reconfigurable]\n' in marks


def test_marks_file_accepts_string_for_only_and_rejects_invalid_toml_values(tmp_path):
    assert [
        cls.name for cls in read_valid_sample(tmp_path, build_pump(""), 'only = "Pump"').classes
    ] == ["Pump"]
    for value in ("9" * 5000, "True"):
        (error,) = read_sample(tmp_path, build_pump(""), f"[Task]\nhorizon = {value}")[1].errors
        assert (error.location.line, error.message[:22]) == (2, "this is not valid TOML")


@pytest.mark.parametrize(
    ("line", "cause"),
    [("horizon =\u00a05", "no-break space"), ("until = \u201csafe\u201d", "quotation mark")],
)
def test_non_ascii_character_in_marks_file_is_named_in_hint(tmp_path, line, cause):
    (error,) = read_sample(tmp_path, build_pump(""), f"[Task]\n{line}")[1].errors
    assert cause in error.hint


@pytest.mark.parametrize("name", ["Pump::On", "Pump::Mode", "Pump::Mode: Off -> On"])
def test_marks_file_cannot_mark_machine_elements(tmp_path, name):
    content = build_pump(build_transition("Off", "On", "go"))
    (error,) = read_sample(tmp_path, content, f'["{name}"]\nGoal = true')[1].errors
    assert (error.message[:20], error.hint) == ("@Goal does not apply", "It applies to invariants.")


def test_ignoring_role_removes_association_and_ignoring_state_is_error(tmp_path):
    text = "model M class A end class B end association R between A[1] B[1] role part end"
    model = read_valid_sample(tmp_path, text, '["A::part"]\nignore = true', name="m.use")
    assert (model.associations, model.classes[0].roles) == ([], [])
    (error,) = read_sample(tmp_path, build_pump(""), '["Pump::On"]\nignore = true')[1].errors
    assert error.message == "`ignore` doesn't apply to `Pump::On`"
