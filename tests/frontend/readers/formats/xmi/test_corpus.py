"""Real exports of modeling tools are read as their manifest describes."""

import json
import re
import shutil

from umlrl.frontend.readers.loader import read_model, summarize_model
from umlrl.ir.diagnostics import Diagnostics
from umlrl.writers.marks_file import write_initial_marks


def read_manifest(corpus):
    lines = (corpus / "xmi" / "manifest.jsonl").read_text(encoding="utf-8").splitlines()
    return [json.loads(line) for line in lines]


def test_summary_of_every_export_matches_manifest(corpus):
    for entry in read_manifest(corpus):
        summary = summarize_model(read_model(corpus / "xmi" / entry["file"], Diagnostics()))
        assert {key: summary[key] for key in entry["expect"]} == entry["expect"], entry["file"]
        if "classes_or_enumerations" in entry:
            type_names = sorted(summary["classes"] + summary["enumerations"])
            assert type_names == entry["classes_or_enumerations"], entry["file"]


def test_tables_listed_by_init_resolve_all_reported_elements(corpus, tmp_path):
    resolved_count = 0
    for entry in read_manifest(corpus):
        path = tmp_path / entry["file"].replace("/", "-")
        shutil.copy(corpus / "xmi" / entry["file"], path)
        model = read_model(path, Diagnostics())
        if not model.reported_elements:
            continue
        section = write_initial_marks(model).split("What can't be read")[1].split("---")[0]
        headers = re.findall(r'^# (\[".*"\])$', section, re.MULTILINE)
        marks = "".join(f"{header}\nignore = true\n" for header in headers)
        path.with_suffix(".marks.toml").write_text(marks, encoding="utf-8")
        diagnostics = Diagnostics()
        assert read_model(path, diagnostics).reported_elements == [], entry["file"]
        assert not [
            diagnostic for diagnostic in diagnostics if diagnostic.location.file.endswith(".toml")
        ], entry["file"]
        resolved_count += 1
    assert resolved_count > 0


def test_oven_exported_by_four_tools_has_same_transitions(corpus):
    def read_transitions(file):
        machine = read_model(corpus / "xmi" / file, Diagnostics()).machines[0]
        return {
            (transition.source.name, transition.triggers[0].name, transition.guard is not None)
            for transition in machine.transitions
            if transition.triggers and transition.source.name in ("Idle", "Cooking", "CookingPause")
        }

    for file in (
        "modelio/oven.xmi",
        "visualparadigm/oven.xmi",
        "magicdraw/oven.xml",
        "umodel/oven-regions.xmi",
    ):
        assert read_transitions(file) >= {
            ("Idle", "evDoorClosed", True),
            ("Cooking", "evDoorOpen", False),
            ("Cooking", "evTimeout", False),
            ("CookingPause", "evDoorClosed", False),
        }, file


def test_ecore_instance_has_objects_slots_and_links(corpus):
    diagnostics = Diagnostics()
    model = read_model(corpus / "xmi/ecore/tutorial/Tutorial.ecore", diagnostics)
    assert not diagnostics.errors
    objects = {object_.name: object_ for object_ in model.instance.objects}
    assert list(objects) == ["lib", "b1", "b2", "loan1", "loan2", "loan3", "m1", "m2", "m3"]
    slots = {attribute.name: value.value for attribute, value in objects["b2"].slots.items()}
    assert slots == {"name": "b2", "copies": 2}
    pairs = [{object_.name for object_ in link.participants} for link in model.instance.links]
    assert len(pairs) == 8 + 3 + 3
    assert {"loan2", "b2"} in pairs
