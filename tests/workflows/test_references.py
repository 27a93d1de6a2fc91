"""An adapted file has no dangling reference, whatever a copied or deleted task refers to."""

import re

import pytest
from lxml import etree
from workflows import oracle
from workflows.builders import build_bpmn, build_recipe_task, build_task, build_transport

from umlrl.workflows import CaseBase, adapt

MODEL = "http://www.omg.org/spec/BPMN/20100524/MODEL"
XSI = "http://www.w3.org/2001/XMLSchema-instance"
XSD = "http://www.w3.org/2001/XMLSchema"
PERFORMER = "<performer id='P'><resourceRef>{}</resourceRef></performer>"
COLLECTION = (
    "<multiInstanceLoopCharacteristics><loopDataInputRef>Pans</loopDataInputRef>"
    "</multiInstanceLoopCharacteristics>"
)
PANS_INPUT = (
    "<ioSpecification><dataInput id='Pans' isCollection='true' itemSubjectRef='Pan'/>"
    "<inputSet><dataInputRefs>Pans</dataInputRefs></inputSet><outputSet/></ioSpecification>"
)


def add_to_task(text, name, children):
    return re.sub(rf'(name="{name}"[^>]*)/>', rf"\1>{children}</manualTask>", text)


def add_definitions(text, definitions="", prefixes=""):
    text = text.replace("<definitions", f"<definitions {prefixes}")
    return text.replace("<process", f"{definitions}<process")


@pytest.fixture
def soup(models):
    return (models / "recipes" / "cases" / "soup.bpmn").read_text()


@pytest.fixture
def pasta(models):
    return (models / "recipes" / "pasta.bpmn").read_text()


@pytest.fixture
def staffed_pasta(pasta):
    """A recipe whose task `Melt butter` has a reference, so that a copy must replace it."""
    pasta = add_to_task(pasta, "Melt butter", PERFORMER.format("Baker"))
    return add_definitions(pasta, "<resource id='Baker' name='Baker'/>")


@pytest.fixture
def adapt_recipe(models, tmp_path, write_workflow):
    """Adapt a recipe without butter, with one case, and return the root of the checked result."""

    def run_adaptation(recipe, case):
        (tmp_path / "cases").mkdir()
        (tmp_path / "cases" / "soup.bpmn").write_text(case)
        cases = CaseBase.read(tmp_path / "cases", models / "recipes" / "recipes.use")
        data = adapt(write_workflow(recipe), cases, ["butter"]).adapted.document.data
        oracle.assert_valid_diagram(data)
        return etree.fromstring(data)

    return run_adaptation


def resolve_reference(root, tag):
    (target,) = root.xpath("//*[@id=$key]", key=root.findtext(f".//{{*}}{tag}"))
    return target


def list_tags(element):
    return [oracle.get_tag(child) for child in element]


@pytest.mark.parametrize("reference", ["Cook", "tns:Cook"])
def test_shared_resource_is_copied_once(adapt_recipe, staffed_pasta, soup, reference):
    soup = add_to_task(soup, "Heat the pan", PERFORMER.format(reference))
    soup = add_to_task(soup, "Pour in oil", PERFORMER.format(reference).replace("'P'", "'Q'"))
    resources = "<resource id='Cook' name='Cook'/><resource id='Unused' name='Unused'/>"
    root = adapt_recipe(
        staffed_pasta, add_definitions(soup, resources, "xmlns:tns='urn:umlrl:examples'")
    )
    assert [element.get("id") for element in root.iter("{*}resource")] == ["Baker", "Cook"]
    assert [element.text for element in root.iter("{*}resourceRef")] == ["Cook", "Cook"]


@pytest.mark.parametrize(
    ("existing", "resource_count"),
    [
        ("<resource id='Cook' name='Cook'/>", 1),
        ("<resource id='Chef' name='Cook'/>", 1),
        ("<resource id='Cook' name='Waiter'/>", 2),
        ("<message id='Cook'/><message id='P'/>", 1),
    ],
)
def test_equal_definition_is_reused_and_id_clash_is_renamed(
    adapt_recipe, pasta, soup, existing, resource_count
):
    soup = add_to_task(soup, "Heat the pan", PERFORMER.format("Cook"))
    soup = add_definitions(soup, "<resource id='Cook' name='Cook'/>")
    root = adapt_recipe(add_definitions(pasta, existing), soup)
    assert resolve_reference(root, "resourceRef").get("name") == "Cook"
    assert len(root.findall("{*}resource")) == resource_count


def test_overwritten_reference_resolves_to_the_donor_s_resource(adapt_recipe, staffed_pasta, soup):
    soup = add_to_task(soup, "Pour in oil", PERFORMER.format("Cook"))
    root = adapt_recipe(staffed_pasta, add_definitions(soup, "<resource id='Cook' name='Cook'/>"))
    assert resolve_reference(root, "resourceRef").get("name") == "Cook"


def test_references_are_followed_through_definitions_and_imports(adapt_recipe, pasta, soup):
    soup = soup.replace('manualTask id="Node_3"', 'serviceTask operationRef="Heat" id="Node_3"')
    definitions = (
        f"<import importType='{XSD}' location='pan.xsd' namespace='urn:pan'/>"
        "<itemDefinition id='Item' structureRef='k:Pan'/><message id='Ask' itemRef='Item'/>"
        "<interface id='Stove' name='Stove'><operation id='Heat' name='heat'>"
        "<inMessageRef>Ask</inMessageRef></operation></interface>"
    )
    root = adapt_recipe(
        add_definitions(pasta, prefixes="xmlns:k='urn:other'"),
        add_definitions(soup, definitions, "xmlns:k='urn:pan'"),
    )
    assert root.find(".//{*}serviceTask").get("operationRef") == "Heat"
    assert list_tags(root)[0] == "import"
    assert resolve_reference(root, "inMessageRef").get("itemRef") == "Item"
    prefix, name = root.find("{*}itemDefinition").get("structureRef").split(":")
    assert (root.nsmap[prefix], name, root.nsmap["k"]) == ("urn:pan", "Pan", "urn:other")


def test_loop_keeps_its_data_input(adapt_recipe, pasta, soup):
    soup = add_to_task(soup, "Heat the pan", PANS_INPUT + COLLECTION)
    root = adapt_recipe(pasta, add_definitions(soup, "<itemDefinition id='Pan'/>"))
    task = resolve_reference(root, "loopDataInputRef").getparent().getparent()
    assert task.get("name") == "Heat the pan"
    expected = ["incoming", "outgoing", "ioSpecification", "multiInstanceLoopCharacteristics"]
    assert list_tags(task) == expected


def test_data_input_is_merged_into_the_replaced_task_s(adapt_recipe, staffed_pasta, soup):
    soup = add_to_task(soup, "Pour in oil", PANS_INPUT + PERFORMER.format("Cook") + COLLECTION)
    soup = add_definitions(soup, "<resource id='Cook' name='Cook'/>")
    own_input = PANS_INPUT.replace("itemSubjectRef='Pan'", "")
    pasta = staffed_pasta.replace("<performer", own_input + "<performer")
    root = adapt_recipe(pasta, add_definitions(soup, "<itemDefinition id='Pan'/>"))
    (specification,) = root.iter("{*}ioSpecification")
    assert list_tags(specification) == ["dataInput", "dataInput", "inputSet", "outputSet"]
    assert resolve_reference(root, "loopDataInputRef").get("itemSubjectRef") == "Pan"


def test_data_object_is_copied_into_the_process(adapt_recipe, pasta, soup):
    data = "<dataObject id='All'/><dataObjectReference id='Pans' dataObjectRef='All'/>"
    soup = add_to_task(soup, "Heat the pan", COLLECTION).replace("</process>", data + "</process>")
    root = adapt_recipe(pasta, soup)
    assert resolve_reference(root, "loopDataInputRef").getparent() is root.find("{*}process")


@pytest.mark.parametrize("type_name", ["bpmn:tFormalExpression", "tFormalExpression"])
@pytest.mark.parametrize("style", ["default namespace", "prefixed", "conflicting prefix"])
def test_type_and_expression_prefixes_stay_bound(adapt_recipe, pasta, soup, type_name, style):
    condition = f"<loopCondition xsi:type='{type_name}'>bpmn:getDataObject('a')</loopCondition>"
    loop = f"<standardLoopCharacteristics>{condition}</standardLoopCharacteristics>"
    prefixes = f"xmlns:xsi='{XSI}' xmlns:bpmn='{MODEL}'"
    soup = add_definitions(add_to_task(soup, "Heat the pan", loop), prefixes=prefixes)
    if style == "conflicting prefix":
        pasta = add_definitions(pasta, prefixes="xmlns:bpmn='urn:other'")
    elif style == "prefixed":
        pasta = re.sub(r"<(/?)(?=\w+[ >])", r"<\1b:", pasta).replace("xmlns=", "xmlns:b=")
    element = adapt_recipe(pasta, soup).find(".//{*}loopCondition")
    for name in (element.get(f"{{{XSI}}}type"), element.text):
        assert element.nsmap[name.rpartition(":")[0] or None] == MODEL


@pytest.mark.parametrize("target", ["Node_2", "Kitchen"])
def test_reference_to_a_donor_s_node_or_extension_is_removed(adapt_recipe, pasta, soup, target):
    extension = f"<extensionElements><recipe:undo targetRef='{target}'/></extensionElements>"
    process_extension = "<extensionElements><recipe:room id='Kitchen'/></extensionElements>"
    soup = soup.replace("<startEvent", process_extension + "<startEvent")
    root = adapt_recipe(pasta, add_to_task(soup, "Heat the pan", extension))
    assert root.find(".//{*}undo").attrib == {}


def test_diagram_with_prefixed_references_is_edited_in_place(cases, write_workflow):
    text = (cases.directory / "second-floor.bpmn").read_text().replace('Element="', 'Element="tns:')
    text = add_definitions(text, prefixes="xmlns:tns='urn:umlrl:examples'")
    data = adapt(write_workflow(text), cases, ["sm_2"]).adapted.document.data
    assert len(etree.fromstring(data).findall("{*}BPMNDiagram")) == 1
    oracle.assert_valid_diagram(data.replace(b'"tns:', b'"'))


def test_deleted_task_leaves_no_reference(cases, write_workflow):
    burn = build_task("burn", "ov_1")
    detour = build_transport("vgr_2", "ov_1", "dock"), build_transport("vgr_1", "dock", "ov_1")
    undo = build_recipe_task("Undo") | {"kind": "intermediateThrowEvent"}
    undo["inner_xml"] = "<compensateEventDefinition activityRef='Node_3'/>"
    collaboration = (
        "<collaboration id='All'><participant id='Other'/>"
        "<messageFlow id='Send' sourceRef='Node_3' targetRef='Other'/><textAnnotation id='Note'/>"
        "<association id='Tie' sourceRef='Send' targetRef='Note'/></collaboration>"
    )
    text = add_definitions(build_bpmn(burn, *detour, burn, undo), collaboration)
    root = etree.fromstring(adapt(write_workflow(text), cases).adapted.document.data)
    shapes = {shape.get("bpmnElement"): shape.get("id") for shape in root.iter("{*}BPMNShape")}
    flows = {flow.get("id"): flow.get("targetRef") for flow in root.iter("{*}sequenceFlow")}
    for edge in root.iter("{*}BPMNEdge"):
        edge.set("targetElement", shapes[flows[edge.get("bpmnElement")]])
    result = adapt(write_workflow(etree.tostring(root, encoding=str)), cases, ["vgr_1", "vgr_2"])
    oracle.assert_valid_diagram(result.adapted.document.data)
    root = etree.fromstring(result.adapted.document.data)
    assert list_tags(root.find("{*}collaboration")) == ["participant", "textAnnotation"]
    assert (
        root.find(".//{*}BPMNEdge[@bpmnElement='Flow_2']").get("targetElement") == shapes["Node_5"]
    )
