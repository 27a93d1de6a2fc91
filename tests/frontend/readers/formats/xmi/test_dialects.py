"""Each XMI dialect and construct, in a minimal file."""

import pytest
from frontend.readers.samples import (
    ECORE,
    build_attribute,
    build_comment,
    build_eclass,
    build_element,
    build_opaque,
    build_pump,
    build_region,
    build_state,
    build_transition,
    build_xmi,
    get_mark_values,
    read_sample,
    read_valid_sample,
)

from umlrl.frontend.readers.loader import summarize_model

FAIL_OPERATION = '<ownedOperation xmi:id="fail" name="fail">{}</ownedOperation>'
EA_HEADER = '<xmi:Documentation exporter="Enterprise Architect"/>'


def build_drill(operation="", after="", before=""):
    return build_xmi(
        build_element("Class", "Drill", FAIL_OPERATION.format(operation)), after, before
    )


def build_ecore_drill(key, value):
    details = f"<details key='{key}' value='{value}'/>"
    annotation = f'<eAnnotations source="umlrl">{details}</eAnnotations>'
    return ECORE.format(
        build_eclass("Drill", f'<eOperations name="fail">{annotation}</eOperations>')
    )


def build_uml1(content):
    return f"""<XMI xmi.version="1.2" xmlns:UML="org.omg.xmi.namespace.UML"><XMI.content>
      <UML:Model name="Plant"><UML:Namespace.ownedElement>{content}
      </UML:Namespace.ownedElement></UML:Model></XMI.content></XMI>"""


CARRIERS = {
    "stereotype": build_drill(after='<p:Event base_Operation="fail" probability="0.5" rate=""/>'),
    "stereotype with children": build_drill(
        after='<p:Event><base_Operation xmi:idref="fail"/><probability>0.5</probability></p:Event>'
    ),
    "comment": build_drill(build_comment('Mail a@b.org.\n@Event(probability="0.5")\n@param x')),
    "rich comment": build_drill(
        build_comment("<html><p>@Event(probability=&#8220;0.5&#8221;)</p></html>")
    ),
    "extension": build_drill(
        before=EA_HEADER,
        after="""<xmi:Extension><operation xmi:idref="fail"><stereotype stereotype="Event"/>
          <tags><tag name="probability" value="0.5"/><tag name="ea_guid" value="x"/></tags>
          </operation></xmi:Extension>""",
    ),
    "UML 1": build_uml1(
        """<UML:Stereotype xmi.id="s" name="Event"/><UML:Class name="Drill"><UML:Classifier.feature>
        <UML:Operation name="fail" stereotype="s"><UML:ModelElement.taggedValue>
        <UML:TaggedValue tag="probability" value="0.5"/></UML:ModelElement.taggedValue>
        </UML:Operation></UML:Classifier.feature></UML:Class>"""
    ),
    "Ecore": build_ecore_drill("Event", 'probability="0.5"'),
    "Ecore by key": build_ecore_drill("Event.probability", "0.5"),
    "Ecore as text": build_ecore_drill("marks", '@Event(probability="0.5")'),
    "USE": 'model M class Drill operations @Event(probability="0.5") fail() end',
}


@pytest.mark.parametrize("carrier", CARRIERS)
def test_mark_is_read_from_every_carrier_and_marks_file_overrides_it(tmp_path, carrier):
    def read_marks(marks_file=None):
        return get_mark_values(
            read_valid_sample(tmp_path, CARRIERS[carrier], marks_file).classes[0].operations[0]
        )

    assert read_marks() == {"Event": {"probability": "0.5"}}
    assert read_marks('["Drill::fail".Event]\nrate = 2') == {"Event": {"rate": "2"}}
    assert read_marks('["Drill::fail"]\nEvent = false') == {}


def test_misspelled_marks_are_errors_and_other_profiles_are_ignored(tmp_path):
    for content in (
        build_drill(build_comment('@Evnt(rate="1")')),
        build_drill(after='<p:event base_Operation="fail"/>'),
    ):
        assert "Did you mean @Event?" in read_sample(tmp_path, content)[1].errors[0].hint
    assert (
        "can't be read"
        in read_sample(tmp_path, build_drill(build_comment("@Event(0.5)")))[1].errors[0].message
    )
    read_valid_sample(
        tmp_path, build_drill(after='<p:Block base_Class="Drill"/><p:Task base_Class="Drill"/>')
    )


def test_references_into_sibling_files_are_followed(tmp_path):
    literals = '<ownedLiteral name="low"/><ownedLiteral name="high"/>'
    library = build_element("Enumeration", "Level", literals) + build_element("Class", "Unused")
    (tmp_path / "my lib.uml").write_text(
        build_xmi(library + build_element("Class", "Base", build_attribute("n")))
    )
    members = """<generalization><general href="my%20lib.uml#Base"/></generalization>
      <ownedAttribute name="level"><type href="platform:/resource/x/my%20lib.uml#Level"/>
      </ownedAttribute>"""
    model = read_valid_sample(tmp_path, build_xmi(build_element("Class", "Tank", members)))
    types = {
        name: str(attribute.type)
        for name, attribute in model.classes[0].get_all_attributes().items()
    }
    assert types == {"n": "Integer", "level": "Level"}
    assert (summarize_model(model)["classes"], len(model.files)) == (["Tank"], 2)


def test_submachine_is_copied_into_each_state_and_counted_once(tmp_path):
    point = '<connectionPoint xmi:id="out" name="out" kind="exitPoint"/>'
    inner = build_region("Busy", build_state("Busy") + build_transition("Busy", "out", "done"))
    states = build_state("A", '<connection xmi:id="a" exit="out"/>', 'submachine="Job"')
    states += build_state("B", '<connection xmi:id="b" exit="out"/>', 'submachine="Job"')
    outer = build_region("A", states + build_transition("a", "B") + build_transition("b", "A"))
    content = build_element("StateMachine", "Main", outer) + build_element(
        "StateMachine", "Job", inner + point
    )
    model = read_valid_sample(tmp_path, build_xmi(content))
    (machine,) = model.machines
    assert [element.name for element in machine.iter_vertices() if element.is_state] == [
        "A",
        "B",
        "Busy",
        "Busy",
    ]
    exits = [element for element in machine.transitions if element.source.kind == "exitPoint"]
    assert [(element.source.region.parent.name, element.target.name) for element in exits] == [
        ("A", "B"),
        ("B", "A"),
    ]
    assert (summarize_model(model)["states"], summarize_model(model)["transitions"]) == (
        ["A", "B", "Busy"],
        5,
    )


def test_else_guard_sets_is_else(tmp_path):
    choice = '<subvertex xmi:type="uml:Pseudostate" xmi:id="c" kind="choice"/>'
    branches = build_transition("c", "On", guard="p") + build_transition("c", "Off", guard="[else]")
    transition = (
        read_valid_sample(
            tmp_path, build_pump(choice + build_transition("Off", "c", "go") + branches)
        )
        .machines[0]
        .transitions[-1]
    )
    assert (transition.is_else, transition.guard) == (True, None)


def test_uml1_machine_has_regions_guards_and_effects(tmp_path):
    content = build_uml1(
        """<UML:DataType xmi.id="int" name="int"/><UML:SignalEvent xmi.id="e" name="go"/>
        <UML:Class xmi.id="C" name="C"><UML:Classifier.feature><UML:Attribute name="n" type="int"/>
        </UML:Classifier.feature></UML:Class>
        <UML:StateMachine context="C"><UML:StateMachine.top><UML:CompositeState>
        <UML:CompositeState.subvertex><UML:Pseudostate xmi.id="i" kind="initial"/>
        <UML:SimpleState xmi.id="s" name="S"/></UML:CompositeState.subvertex></UML:CompositeState>
        </UML:StateMachine.top><UML:StateMachine.transitions><UML:Transition source="i" target="s"/>
        <UML:Transition source="s" target="s" trigger="e"><UML:Transition.guard><UML:Guard>
        <UML:Guard.expression><UML:BooleanExpression language="java" body="n / 2 != 1"/>
        </UML:Guard.expression></UML:Guard></UML:Transition.guard><UML:Transition.effect>
        <UML:CallAction><UML:Action.script><UML:ActionExpression body="n++"/></UML:Action.script>
        </UML:CallAction></UML:Transition.effect></UML:Transition></UML:StateMachine.transitions>
        </UML:StateMachine>"""
    )
    transition = read_valid_sample(tmp_path, content).classes[0].machines[0].transitions[-1]
    assert (transition.triggers[0].name, transition.guard.text) == ("go", "(n div 2) <> 1")
    assert transition.effect.text == "self.n := n + 1"


def test_composite_end_is_first_in_uml1_and_uml2(tmp_path):
    uml1_content = build_uml1(
        """<UML:Class xmi.id="W" name="Wheel"/><UML:Class xmi.id="C" name="Car"/>
        <UML:Association><UML:Association.connection>
        <UML:AssociationEnd type="W" multiplicity="4" ordering="ordered"/>
        <UML:AssociationEnd type="C" aggregation="composite" multiplicity="0..1"/>
        </UML:Association.connection></UML:Association>"""
    )
    ends = """<ownedEnd type="Wheel" aggregation="composite" isOrdered="true">
      <lowerValue value="4"/><upperValue value="4"/></ownedEnd>
      <ownedEnd type="Car"><lowerValue/></ownedEnd>"""
    uml2_content = build_xmi(
        build_element("Class", "Wheel")
        + build_element("Class", "Car")
        + build_element("Association", "A", ends)
    )
    for content in (uml1_content, uml2_content):
        (association,) = read_valid_sample(tmp_path, content).associations
        actual_ends = [(end.name, str(end.multiplicity), end.ordered) for end in association.ends]
        assert (association.kind, actual_ends) == (
            "composition",
            [("car", "0..1", False), ("wheel", "4", True)],
        )


def test_constraint_text_may_start_with_context_or_inv(tmp_path):
    def build_rule(text):
        return f"<ownedRule>{build_opaque('specification', text)}</ownedRule>"

    rules = (
        build_rule("context A inv low: n < 9")
        + build_rule("inv high: n > 0")
        + build_rule("{n != 5}")
    )
    model = read_valid_sample(
        tmp_path, build_xmi(build_element("Class", "A", build_attribute("n") + rules))
    )
    conditions = {
        invariant.name: invariant.condition.text for invariant in model.classes[0].invariants
    }
    assert conditions == {"low": "n < 9", "high": "n > 0", "inv2": "n <> 5"}


def test_default_or_explicit_complete_ocl_document_is_applied(tmp_path):
    (tmp_path / "plant.ocl").write_text("context Pump inv beside: a > 0")
    (tmp_path / "other.ocl").write_text("context Pump inv given: a > 0")
    for options, name in (({}, "beside"), ({"ocl": tmp_path / "other.ocl"}, "given")):
        model = read_valid_sample(tmp_path, build_pump(""), **options)
        assert [invariant.name for invariant in model.classes[0].invariants] == [name]


def test_slot_of_wrong_type_is_omitted(tmp_path):
    slot = '<slot definingFeature="n"><value xmi:type="uml:LiteralString" value="many"/></slot>'
    instance = build_element("InstanceSpecification", "a1", slot, 'classifier="A"')
    _, diagnostics = read_sample(
        tmp_path, build_xmi(build_element("Class", "A", build_attribute("n")) + instance)
    )
    assert diagnostics.assumptions[0].message == "`a1.n`: `many` is not a value of type Integer"


def test_uml_package_with_epackage_stereotype_is_read_as_uml(tmp_path):
    model = read_valid_sample(
        tmp_path, build_drill(after='<p:EPackage base_Package="model" nsURI="urn:plant"/>')
    )
    assert [cls.name for cls in model.classes] == ["Drill"]


@pytest.mark.parametrize(
    ("key", "name"),
    [("086C", "Integer"), ("086F", "Real"), ("0873", "Boolean"), ("0859", "String")],
)
def test_argouml_java_profile_types_are_primitives(tmp_path, key, name):
    href = f"http://argouml.org/profiles/uml14/default-java.xmi#.:000000000000{key}"
    content = f"""<UML:Class name="A"><UML:Classifier.feature><UML:Attribute name="x">
      <UML:StructuralFeature.type><UML:DataType href="{href}"/></UML:StructuralFeature.type>
      </UML:Attribute></UML:Classifier.feature></UML:Class>"""
    assert (
        str(read_valid_sample(tmp_path, build_uml1(content)).classes[0].attributes[0].type) == name
    )


def test_guard_owned_by_class_is_not_an_invariant(tmp_path):
    rule = f'<ownedRule xmi:id="g">{build_opaque("specification", "a > 0", "OCL")}</ownedRule>'
    content = build_pump(build_transition("Off", "On", "go", xml_attributes='guard="g"'))
    model = read_valid_sample(tmp_path, content.replace("<ownedBehavior", f"{rule}<ownedBehavior"))
    assert model.classes[0].invariants == []
    assert model.machines[0].transitions[-1].guard.text == "a > 0"


def test_end_cannot_subset_itself_or_end_of_other_arity(tmp_path):
    def build_end(name, xml_attributes=""):
        return f'<ownedEnd xmi:id="{name}" name="{name}" type="A" {xml_attributes}/>'

    binary_ends = build_end("a", 'subsettedProperty="a c"') + build_end("b")
    content = build_element("Class", "A") + build_element("Association", "Two", binary_ends)
    content += build_element(
        "Association", "Three", build_end("c") + build_end("d") + build_end("e")
    )
    model, diagnostics = read_sample(tmp_path, build_xmi(content))
    assert model.associations[0].ends[0].subsets == []
    assert [diagnostic.message for diagnostic in diagnostics] == [
        f"`a` can't subset or redefine this end of `{name}`" for name in ("Two", "Three")
    ]
