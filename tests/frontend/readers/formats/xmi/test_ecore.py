"""Ecore models and their instances."""

import pytest
from frontend.readers.samples import ECORE, build_eclass, read_sample, read_valid_sample

EINT = 'eType="ecore:EDataType http://www.eclipse.org/emf/2002/Ecore#//EInt"'


def test_ecore_references_resolve_by_file_name(tmp_path):
    count = f'<eStructuralFeatures xsi:type="ecore:EAttribute" name="n" {EINT}/>'
    (tmp_path / "base.ecore").write_text(
        ECORE.format(build_eclass("Base", count)).replace("urn:plant", "urn:base")
    )
    spare = """<eStructuralFeatures xsi:type="ecore:EReference" name="spares" upperBound="-1"
      containment="true" eType="ecore:EClass platform:/resource/x/plant.ecore#//Drill"/>"""
    (tmp_path / "plant.xmi").write_text('<p:Drill xmlns:p="urn:plant" n="2"><spares/></p:Drill>')
    content = ECORE.format(build_eclass("Drill", spare, 'eSuperTypes="base.ecore#//Base"'))
    model = read_valid_sample(tmp_path, content, name="plant.ecore")
    slots = {
        object_.name: [item.value for item in object_.slots.values()]
        for object_ in model.instance.objects
    }
    assert slots == {"drill1": [2], "drill2": [0]}
    assert [item.name for item in model.instance.links[0].participants] == ["drill1", "drill2"]


def test_ecore_features_unsupported_by_pyecore_are_skipped(tmp_path):
    ecore = "platform:/plugin/org.eclipse.emf.ecore/model/Ecore.ecore#/"
    content = f"""<eTypeParameters name="T"/>
      <eStructuralFeatures xsi:type="ecore:EAttribute" name="n"
        eType="ecore:EDataType {ecore}/EInt"/>
      <eStructuralFeatures xsi:type="ecore:EReference" name="next" eType="#//A" eKeys="#//A/n"/>
      <eStructuralFeatures xsi:type="ecore:EAttribute" name="item">
        <eGenericType eTypeParameter="#//A/T"/></eStructuralFeatures>"""
    classes = build_eclass("A", content, f'eSuperTypes="{ecore}/EObject"')
    classes += build_eclass(
        "B", xml_attributes='eSuperTypes="#//A ecore:EClass absent.ecore#//Base"'
    )
    (tmp_path / "plant.xmi").write_text('<p:B xmlns:p="urn:plant" n="7"/>')
    marks = '["B::< Base"]\nignore = true'
    model = read_valid_sample(tmp_path, ECORE.format(classes), marks, name="plant.ecore")
    assert [value.value for value in model.instance.objects[0].slots.values()] == [7]


def test_ecore_operation_names_are_not_executed(tmp_path):
    name = "f(x=1/0): pass&#10;def g"
    model = read_valid_sample(
        tmp_path, ECORE.format(build_eclass("A", f'<eOperations name="{name}"/>'))
    )
    assert model.classes[0].operations[0].name == "f(x=1/0): pass def g"


SHOP = ECORE.format(
    "\n"
    + build_eclass(
        "Shop",
        f"""
        <eStructuralFeatures xsi:type="ecore:EAttribute" name="n" {EINT}/>
        <eStructuralFeatures xsi:type="ecore:EReference" name="best" eType="#//Shop"/>
        <eStructuralFeatures xsi:type="ecore:EReference" name="annex" eType="#//Shop"
          containment="true"/>""",
    )
)


DUPLICATE_ANNEXES = '<annex xmlns:xmi="http://www.omg.org/XMI" xmi:id="a"/><annex/>'


SHOP_INSTANCE = '<p:Shop xmlns:p="urn:plant" {}>\n{}</p:Shop>'


@pytest.mark.parametrize(
    ("model", "objects", "location", "message"),
    [
        (SHOP.replace("#//Shop", "#//Shp", 1), "", "plant.ecore:5", "`//Shp` refers to no element"),
        (SHOP.replace("containment", "owns"), "", "plant.ecore:7", "has no feature `owns`"),
        (SHOP, SHOP_INSTANCE.format('m="1"', ""), "plant.xmi:1", "`Shop` has no feature `m`"),
        (
            SHOP,
            SHOP_INSTANCE.format("", '<annex m="1"/>'),
            "plant.xmi:2",
            "`Shop` has no feature `m`",
        ),
        (
            SHOP,
            SHOP_INSTANCE.format("", "<cellar/>"),
            "plant.xmi:2",
            "`Shop` has no feature `cellar`",
        ),
        (
            SHOP,
            SHOP_INSTANCE.format("", '<annex n="x"/>'),
            "plant.xmi:2",
            "<annex> doesn't conform",
        ),
        (
            SHOP,
            SHOP_INSTANCE.format("", '<annex best="//@x.3"/>'),
            "plant.xmi:2",
            "refers to no element",
        ),
        (
            SHOP,
            SHOP_INSTANCE.format('best="a"', DUPLICATE_ANNEXES),
            "plant.xmi:1",
            "this file doesn't contain",
        ),
        (SHOP, SHOP, "plant.xmi:2", "not of this model"),
    ],
    ids=range(9),
)
def test_ecore_load_error_has_location_and_cause(tmp_path, model, objects, location, message):
    if objects:
        (tmp_path / "plant.xmi").write_text(objects, encoding="utf-8")
    (error,) = read_sample(tmp_path, model, name="plant.ecore")[1].errors
    assert (error.location.short_form, message in error.message) == (location, True), error
