"""The shared steps complete the model of any `FormatReader`."""

from frontend.readers.samples import get_last_transition, read_sample

from umlrl.frontend.readers import loader
from umlrl.frontend.readers.formats.base import FormatReader
from umlrl.frontend.readers.imported_model import ImportedModel, RawText
from umlrl.frontend.readers.notations.labels import parse_transition_label, parse_trigger
from umlrl.ir.diagnostics import SourceLocation
from umlrl.ir.model.metamodel import Class, Region, StateMachine, Transition, Vertex
from umlrl.ir.model.text import Ocl, Soil


class LabelReader(FormatReader):
    """Reads a file that holds the label of the only transition, from `Off` to `On`."""

    def read_model(self, path):
        location, cls = SourceLocation(str(path), 1), Class("Pump")
        machine = StateMachine("Mode", cls)
        model = ImportedModel("Plant", classifiers=[cls], machines=[machine])
        cls.machines.append(machine)
        machine.regions.append(region := Region("", machine))
        region.vertices += [Vertex("Off", region), Vertex("On", region)]
        (trigger,), guard, effect = parse_transition_label(path.read_text())
        transition = Transition("", *region.vertices, [parse_trigger(model, trigger, location)])
        transition.guard = model.add_text(Ocl, RawText(guard, location))
        transition.effect = model.add_text(Soil, RawText(effect, location))
        machine.transitions.append(transition)
        return model


def test_new_format_gets_marks_resolution_repairs_and_type_checking(tmp_path, monkeypatch):
    monkeypatch.setattr(loader, "_select_reader", lambda _, diagnostics: LabelReader(diagnostics))
    marks = '["Pump::count"]\ntype = "Integer"\n["Pump::go".Event]\nrate = 2'
    model, diagnostics = read_sample(tmp_path, "go [ready] / count++; beep();", marks)
    assert not diagnostics.errors
    assert {(assumption.kind, assumption.element) for assumption in diagnostics.assumptions} == {
        ("initial-state", "Pump::Off"),
        ("input", "Pump::ready"),
        ("output", "Pump::beep()"),
    }
    assert get_last_transition(model).source.kind == "initial"
    transition = model.machines[0].transitions[0]
    assert transition.guard.tree is not None and transition.effect.tree is not None
    assert "Event" in transition.triggers[0].operation.marks
    assert loader.summarize_model(model)["states"] == ["Off", "On"]
