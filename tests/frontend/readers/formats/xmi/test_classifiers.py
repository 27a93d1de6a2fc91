"""Classifiers in XMI: SysML documentation, stale types and unresolved elements."""

import pytest
from frontend.readers.samples import (
    build_attribute,
    build_element,
    build_opaque,
    build_pump,
    build_transition,
    build_xmi,
    read_sample,
    read_valid_sample,
)

from umlrl.pipeline.artifacts import ModelSource
from umlrl.pipeline.build import build_model
from umlrl.writers.assumptions import add_assumptions

SYSML = "xmlns:s='http://www.omg.org/spec/SysML/20150709/SysML'"
GRADE = build_element("Enumeration", "Grade", "<ownedLiteral xmi:id='low' name='low'/>")
SYMBOLIC_BOUND = "<upperValue xmi:type='uml:LiteralString' value='size'/>"


def apply_stereotype(text, application):
    return text.replace("</xmi:XMI>", f"{application}</xmi:XMI>")


def build_rule(text, xml_attributes=""):
    return f"<ownedRule {xml_attributes}>{build_opaque('specification', text)}</ownedRule>"


def build_object(feature, value):
    slot = f"<slot definingFeature='{feature}'>{value}</slot>"
    return build_element("InstanceSpecification", "tank", slot, "classifier='Tank'")


@pytest.mark.parametrize(
    "stereotype",
    ["Requirement", "performanceRequirement", "TestCase", "View", "Viewpoint", "ConstraintBlock"],
)
def test_sysml_documentation_is_left_out_and_counted(tmp_path, stereotype):
    usage = build_element("Class", "Rig", "<ownedAttribute name='spec' type='Spec'/>")
    spec = build_element(
        "Class", "Spec", build_attribute("x") + build_rule("closes within a second")
    )
    application = f"<s:{stereotype} {SYSML} base_Class='Spec'/>"
    model, diagnostics = read_sample(
        tmp_path, apply_stereotype(build_pump("", siblings=spec + usage), application)
    )
    assert [cls.name for cls in model.classifiers] == ["Pump", "Rig"]
    (note,) = diagnostics
    assert note.message.endswith(f"left out: {stereotype} (1)")
    assert not diagnostics.assumptions


def test_machine_with_test_case_stereotype_is_omitted(tmp_path):
    text = build_pump(build_transition("Off", "On", "go")).replace(
        'name="Mode"', 'xmi:id="Mode" name="Mode"'
    )
    assert not read_valid_sample(
        tmp_path, apply_stereotype(text, "<p:TestCase base_Behavior='Mode'/>")
    ).machines


@pytest.mark.parametrize("application", ["view base_Class='Rig'", "Requirement base_Class='Pump'"])
def test_same_stereotype_name_in_another_profile_keeps_the_class(tmp_path, application):
    text = apply_stereotype(
        build_pump("", siblings=build_element("Class", "Rig")), f"<p:{application}/>"
    )
    assert [cls.name for cls in read_valid_sample(tmp_path, text).classes] == ["Pump", "Rig"]


def test_port_with_a_value_type_is_an_attribute(tmp_path):
    ports = build_attribute("flow", "Real", xml_attributes="xmi:type='uml:Port'")
    ports += "<ownedAttribute xmi:type='uml:Port' name='grade' type='Grade'/>"
    ports += "<ownedAttribute xmi:type='uml:Port' name='peer' type='Valve'/>"
    model, diagnostics = read_sample(
        tmp_path, build_xmi(build_element("Class", "Valve", ports) + GRADE)
    )
    attributes = {member.name: str(member.type) for member in model.classes[0].attributes}
    assert attributes == {"flow": "Real", "grade": "Grade"}
    assert [diagnostic.message.rpartition(": ")[2] for diagnostic in diagnostics] == ["Port (1)"]


@pytest.mark.parametrize(
    ("recorded", "expected"), [("int", "Integer"), ("Grade", "Grade"), ("Types::Grade", "Grade")]
)
def test_enterprise_architect_extension_overrides_stale_type(tmp_path, recorded, expected):
    mill = build_element("Class", "Mill", "<ownedAttribute xmi:id='n' name='n' type='Grade'/>")
    entry = f"<attribute xmi:idref='n'><properties type='{recorded}'/></attribute>"
    header = "<xmi:Documentation exporter='Enterprise Architect'/>"
    text = build_xmi(mill + GRADE, f"<xmi:Extension>{entry}</xmi:Extension>", header)
    model, diagnostics = read_sample(tmp_path, text)
    assert str(model.classes[0].attributes[0].type) == expected
    assert len(list(diagnostics)) == (expected != "Grade")


def test_used_enumeration_without_literals_warns(tmp_path):
    select = "<ownedOperation name='select'><ownedParameter name='grade' type='Grade'/>"
    mill = build_element("Class", "Mill", select + "</ownedOperation>")
    enumerations = build_element("Enumeration", "Grade") + build_element("Enumeration", "Unused")
    (warning,) = read_sample(tmp_path, build_xmi(enumerations + mill))[1]
    assert warning.message.startswith("the enumeration `Grade` has no literals")


PIPE = "<ownedEnd name='one' type='Tank'/><ownedEnd name='others' type='Tank'>{}</ownedEnd>"
DIAGRAM_METHOD = (
    "<ownedOperation name='levels' isQuery='true' method='Level'>"
    "<ownedParameter direction='return'><type href='types.uml#Integer'/></ownedParameter>"
    "</ownedOperation><ownedBehavior xmi:type='uml:Activity' xmi:id='Level' name='Level'>"
    "<node/></ownedBehavior>"
)
UNRESOLVED_ELEMENTS = {
    "Tank::< Base": ("<generalization><general href='base.uml#Base'/></generalization>", ""),
    "Tank::marks: multiplicity": (build_attribute("marks", content=SYMBOLIC_BOUND), ""),
    "Tank::Pipe: multiplicity": (
        "",
        build_element("Association", "Pipe", PIPE.format(SYMBOLIC_BOUND)),
    ),
    "Tank::all is well": ("", build_rule("all is well")),
    "Tank::level > 1": (
        "<ownedOperation name='drain'>" + build_rule("level > 1") + "</ownedOperation>",
        "",
    ),
    "Tank::Level": (DIAGRAM_METHOD, ""),
    "Tank::Level()": (DIAGRAM_METHOD.replace("isQuery='true'", ""), ""),
    "tank.level": ("", build_object("level", build_opaque("value", "3 litres"))),
    "tank.slot": ("", build_object("deleted", build_opaque("value", "3"))),
}


@pytest.mark.parametrize("element", UNRESOLVED_ELEMENTS)
def test_unresolved_element_is_assumed_until_its_table_confirms_it(tmp_path, element):
    features, siblings = UNRESOLVED_ELEMENTS[element]
    path = tmp_path / "plant.xmi"
    path.write_text(
        build_xmi(build_element("Class", "Tank", build_attribute("level") + features) + siblings)
    )
    result = build_model(ModelSource(path))
    assert not result.diagnostics.errors
    assert element in [assumption.element for assumption in result.assumptions]
    path.with_suffix(".marks.toml").write_text(add_assumptions("", result.assumptions))
    confirmed = build_model(ModelSource(path))
    assert not confirmed.diagnostics.errors and not confirmed.assumptions


def test_unreadable_slot_in_an_instance_file_stays_an_error(tmp_path):
    text = build_xmi(
        build_element("Class", "Tank", build_attribute("level"))
        + UNRESOLVED_ELEMENTS["tank.level"][1]
    )
    (tmp_path / "state.xmi").write_text(text)
    (error,) = read_sample(tmp_path, text, instance=tmp_path / "state.xmi")[1].errors
    assert error.message == "`3 litres` is not a value of type Integer"
