"""Builders of small XMI files, in the dialect that Papyrus writes."""

from xml.sax.saxutils import escape

from umlrl.frontend.readers.loader import read_model
from umlrl.ir.diagnostics import Diagnostics

NAMESPACES = (
    'xmlns:xmi="http://www.omg.org/spec/XMI/20131001" '
    'xmlns:uml="http://www.eclipse.org/uml2/5.0.0/UML" xmlns:p="http://example.org/profile"'
)


def build_xmi(content, after="", before=""):
    return (
        f'<?xml version="1.0" encoding="UTF-8"?>\n<xmi:XMI {NAMESPACES}>{before}\n'
        f'<uml:Model xmi:id="model" name="Plant">\n{content}\n</uml:Model>\n{after}</xmi:XMI>'
    )


def build_element(kind, name, content="", xml_attributes=""):
    start_tag = (
        f'<packagedElement xmi:type="uml:{kind}" xmi:id="{name}" name="{name}" {xml_attributes}>'
    )
    return f"{start_tag}\n{content}</packagedElement>\n"


def build_attribute(name, type_="Integer", content="", xml_attributes=""):
    start_tag = f'<ownedAttribute xmi:id="{name}" name="{name}" {xml_attributes}>'
    type_element = f'<type href="pathmap://UML_LIBRARIES/UMLPrimitiveTypes.library.uml#{type_}"/>'
    return f"{start_tag}{type_element}{content}</ownedAttribute>"


def build_opaque(tag, text, language="", kind="OpaqueExpression"):
    language_element = f"<language>{language}</language>" if language else ""
    return f'<{tag} xmi:type="uml:{kind}">{language_element}<body>{escape(text)}</body></{tag}>'


def build_comment(text):
    return f"<ownedComment><body>{escape(text)}</body></ownedComment>"


def build_state(name, content="", xml_attributes=""):
    start_tag = f'<subvertex xmi:type="uml:State" xmi:id="{name}" name="{name}" {xml_attributes}>'
    return f"{start_tag}{content}</subvertex>\n"


def build_transition(
    source, target, trigger="", guard="", effect="", content="", xml_attributes=""
):
    content += f'<trigger name="{trigger}"/>' if trigger else ""
    content += f"<guard>{build_opaque('specification', guard)}</guard>" if guard else ""
    content += build_opaque("effect", effect, kind="OpaqueBehavior") if effect else ""
    return (
        f'<transition source="{source}" target="{target}" {xml_attributes}>{content}</transition>\n'
    )


def build_region(initial_state, content):
    start = f'<subvertex xmi:type="uml:Pseudostate" xmi:id="to{initial_state}"/>\n'
    return (
        f"<region>{start}{build_transition(f'to{initial_state}', initial_state)}{content}</region>"
    )


def build_pump(transitions, off_content="", siblings=""):
    """Return a model of one class with the states `Off` and `On`, two integers and two flags."""
    features = build_attribute("a") + build_attribute("b") + build_attribute("p", "Boolean")
    features += build_attribute("q", "Boolean")
    regions = build_region("Off", build_state("Off", off_content) + build_state("On") + transitions)
    machine = f'<ownedBehavior xmi:type="uml:StateMachine" name="Mode">{regions}</ownedBehavior>'
    return build_xmi(build_element("Class", "Pump", features + machine) + siblings)


def read_sample(directory, content, marks=None, name="plant.xmi", **options):
    """Write `content` and `marks` to `directory`, and return the model and its diagnostics."""
    path = directory / name
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    if marks is not None:
        path.with_suffix(".marks.toml").write_text(marks, encoding="utf-8")
    diagnostics = Diagnostics()
    return read_model(path, diagnostics, **options), diagnostics


def read_valid_sample(directory, content, marks=None, **options):
    model, diagnostics = read_sample(directory, content, marks, **options)
    assert not diagnostics.errors, "\n".join(map(str, diagnostics))
    return model


def get_mark_values(element):
    return {
        name: {key: text.text for key, text in mark.values.items()}
        for name, mark in element.marks.items()
    }


def get_last_transition(model):
    return model.machines[0].transitions[-1]


ECORE = """<ecore:EPackage xmlns:ecore="http://www.eclipse.org/emf/2002/Ecore" name="plant"
  xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance" nsURI="urn:plant">{}</ecore:EPackage>"""


def build_eclass(name, content="", xml_attributes=""):
    start_tag = f'<eClassifiers xsi:type="ecore:EClass" name="{name}" {xml_attributes}>'
    return f"{start_tag}{content}</eClassifiers>"
