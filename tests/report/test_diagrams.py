import random
from itertools import pairwise

import pytest
from ir.lowering.machines.test_random_machines import generate_unconstrained_machine
from lxml import etree
from paths import MODELS

from umlrl.frontend.readers.loader import read_model
from umlrl.ir.diagnostics import Diagnostics
from umlrl.report import state_diagram
from umlrl.report.charts import compute_ticks
from umlrl.report.class_diagram import draw_class_diagram
from umlrl.report.graphviz import format_attributes, render_svg, wrap_label
from umlrl.report.state_diagram import StateDiagram

COMPANY = """
model Firm
enum A {a} enum B {b} enum C {c} enum D {d} enum E {e}
class Project end
class Person < Thing end
class Company < Thing end
abstract class Thing end
associationclass Job between Person[*] role employee Company[0..1] role employer end
association Boss between Person[0..1] role boss Person[*] role staff ordered end
association Deal between Person[*] role agent Company[*] role buyer Project[1..*] role item end
composition Has between Company[1] role owner Project[*] role projects end
"""


def read_text_offsets(svg):
    """Return the horizontal position of each text in `svg`."""
    elements = etree.fromstring(str(svg)).iter("{*}text")
    return {element.text.strip(): float(element.get("x")) for element in elements}


@pytest.mark.parametrize(
    "path", sorted([*MODELS.glob("*/*.use"), *MODELS.glob("*/*.xmi")]), ids=lambda path: path.name
)
def test_diagrams_of_examples_contain_every_element(path):
    model = read_model(path, Diagnostics())
    offsets = read_text_offsets(draw_class_diagram(model).svg)
    assert {element.name for element in model.classifiers + model.enumerations} <= offsets.keys()
    assert {element.name for element in model.associations} <= offsets.keys()
    for machine in model.machines:
        diagram = StateDiagram(machine, "m")
        svg = diagram.render_diagram().svg
        states = {element.name for element in machine.iter_vertices() if element.kind == "state"}
        assert states <= read_text_offsets(svg).keys()
        assert all(f'id="{element}"' in svg for element in diagram.ids.values())
        pairs = {
            (transition.source, transition.target)
            for transition in machine.transitions
            if transition.kind != "internal"
        }
        assert svg.count('class="edge"') == len(pairs)


def test_role_label_is_beside_its_class(model_file):
    offsets = read_text_offsets(
        draw_class_diagram(read_model(model_file(COMPANY), Diagnostics())).svg
    )
    assert {"staff [0..*] {ordered}", "item [1..*]", "Deal", "Job", "e"} <= offsets.keys()
    for *order, last in (
        ("Project", "projects [0..*]", "owner [1]", "Company"),
        ("Person", "employee [0..*]", "employer [0..1]", "Company"),
    ):
        assert all(offsets[a] < offsets[b] for a, b in pairwise([*order, last]))


def test_oversized_diagram_reports_size_without_svg(model_file):
    text = "model Many\n" + "".join(f"class C{index} end\n" for index in range(201))
    diagram = draw_class_diagram(read_model(model_file(text), Diagnostics()))
    assert diagram.svg is None
    assert diagram.size.startswith("201 classifiers")


def test_labels_preserve_special_characters():
    rng, pieces = random.Random(0), [*"<>&\"'\\{}[];#%é漢N", "&lt;", "<b>", "\\n", "\\G", "]]>"]
    names = ["".join(rng.choices(pieces, k=rng.randint(1, 8))) for _ in range(150)]
    nodes = [
        f"{index} [{format_attributes(label=wrap_label(name)[0])}]"
        for index, name in enumerate(names)
    ]
    assert read_text_offsets(render_svg("g", nodes)).keys() == set(names)
    assert wrap_label("a\0b\x1b\n") == ["a b"]


def test_axis_ticks_cover_value_range():
    rng = random.Random(0)
    for _ in range(500):
        low = rng.choice([0, 1, -1]) * 10 ** rng.uniform(-6, 9)
        high = low + rng.choice([0, 1]) * 10 ** rng.uniform(-6, 9)
        ticks = compute_ticks(low, high)
        assert 2 <= len(ticks) <= 9
        assert ticks[0] <= low <= high <= ticks[-1]


def test_random_state_machines_are_rendered(monkeypatch):
    # These machines are not type-checked, so their texts are shown as they were written.
    monkeypatch.setattr(state_diagram, "format_use_ocl", lambda text: text.text)
    monkeypatch.setattr(state_diagram, "format_soil_lines", lambda text: [text.text])
    for seed in range(13):
        machine = generate_unconstrained_machine(random.Random(seed))
        diagram = StateDiagram(machine, "m")
        svg = diagram.render_diagram().svg
        assert all(f'id="{element}"' in svg for element in diagram.ids.values())
        pairs = {
            (transition.source, transition.target)
            for transition in machine.transitions
            if transition.kind != "internal"
        }
        assert svg.count('class="edge"') == len(pairs)
