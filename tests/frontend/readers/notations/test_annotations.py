"""Unknown annotations are reported in every format, with a bounded number of diagnostics."""

import pytest

import umlrl
from umlrl.frontend.readers.loader import read_model
from umlrl.ir.diagnostics import Diagnostics

UNKNOWN = "unknown annotation, which has no effect: "
FOREIGN = "other tools' annotations have no effect: "
XMI = """<xmi:XMI xmlns:xmi="http://www.omg.org/spec/XMI/20131001"
  xmlns:uml="http://www.omg.org/spec/UML/20131001" xmlns:db="urn:db" xmlns:umlrl="urn:umlrl">
<uml:Model xmi:id="m" name="M"><packagedElement xmi:type="uml:Class" xmi:id="A" name="A">
<ownedComment xmi:type="uml:Comment" xmi:id="c" body="{comment}"/></packagedElement>
<packagedElement xmi:type="uml:Class" xmi:id="B" name="B"/>
<packagedElement xmi:type="uml:Package" xmi:id="P" name="P"/></uml:Model>
{stereotypes}</xmi:XMI>"""
ECORE = """<ecore:EPackage xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance"
  xmlns:ecore="http://www.eclipse.org/emf/2002/Ecore" name="m">
<eClassifiers xsi:type="ecore:EClass" name="A">
<eAnnotations source="{source}"><details key="{key}" value="3 per hour"/></eAnnotations>
</eClassifiers></ecore:EPackage>"""


@pytest.fixture
def read_diagnostics(tmp_path):
    def read_text(suffix, text):
        path, diagnostics = tmp_path / f"model{suffix}", Diagnostics()
        path.write_text(text)
        read_model(path, diagnostics)
        return [
            (diagnostic.severity, diagnostic.location.line, diagnostic.message)
            for diagnostic in diagnostics
        ]

    return read_text


def format_use(*names):
    classes = (f"@{name}() class C{index} end" for index, name in enumerate(names))
    return "\n".join(["model M", *classes])


def test_use_annotations_are_grouped_by_name(read_diagnostics):
    assert read_diagnostics(".use", format_use("Safety", "View", "Safety", "Cost", "View")) == [
        ("warning", 2, f"{UNKNOWN}@Safety (2 times)"),
        ("warning", 5, f"{UNKNOWN}@Cost"),
        ("note", 3, f"{FOREIGN}@View (2 times)"),
    ]


def test_unknown_annotation_warnings_are_limited_to_five(read_diagnostics):
    diagnostics = read_diagnostics(".use", format_use(*(f"N{index}" for index in range(30))))
    assert len(diagnostics) == 5
    assert diagnostics[-1] == ("warning", 6, f"{UNKNOWN}@N4, @N5, @N6, @N7, @N8, @N9 and 20 more")


@pytest.mark.parametrize("comment", ["@Cost()", "Dear. @Cost(value=3)", "@Cost(3 EUR)", "@Cost"])
def test_annotation_in_comment_warns(read_diagnostics, comment):
    text = XMI.format(comment=comment, stereotypes="")
    assert read_diagnostics(".xmi", text) == [("warning", 4, f"{UNKNOWN}@Cost")]


@pytest.mark.parametrize("comment", ["@see (the manual)", "Ask @Anna (QA team)", "a@B(c)", "@todo"])
def test_prose_in_comment_is_not_an_annotation(read_diagnostics, comment):
    assert read_diagnostics(".xmi", XMI.format(comment=comment, stereotypes="")) == []


def test_only_umlrl_stereotypes_warn(read_diagnostics):
    stereotypes = """<db:Table base_Class="A"/>
        <db:Table base_Class="B"/><db:Schema base_Package="P"/>
        <umlrl:Cost base_Class="B"/>"""
    assert read_diagnostics(".xmi", XMI.format(comment="", stereotypes=stereotypes)) == [
        ("warning", 9, f"{UNKNOWN}@Cost"),
        ("note", 7, f"{FOREIGN}@Table (2 times), @Schema"),
    ]


@pytest.mark.parametrize(
    ("source", "key", "name"),
    [("umlrl", "cost", "cost"), ("umlrl", "Cost.value", "Cost"), ("GenModel", "cost", None)],
)
def test_ecore_annotation_warns_if_its_source_is_umlrl(read_diagnostics, source, key, name):
    expected = [("warning", 4, f"{UNKNOWN}@{name}")] if name else []
    assert read_diagnostics(".ecore", ECORE.format(source=source, key=key)) == expected


def test_workflow_rule_annotations_do_not_warn(models):
    diagnostics = Diagnostics()
    read_model(models / "workflows" / "factory.use", diagnostics)
    assert list(diagnostics) == []


def test_make_emits_model_warning_for_unknown_annotation(model_file):
    path = model_file("""model M class A attributes on : Boolean init: false
        operations @Cost(value="3") start() post: on end constraints context A inv: on""")
    with pytest.warns(umlrl.ModelWarning, match="@Cost"):
        umlrl.make(path)
