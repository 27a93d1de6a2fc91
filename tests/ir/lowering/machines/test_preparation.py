"""Unique names, implicit operations, ill-formed machines, and the size of lowered trees."""

import pytest
from ir.lowering.charts import parse_chart
from ir.lowering.interpreted_models import DEVICE_MODEL

from umlrl.ir.diagnostics import Diagnostics
from umlrl.ir.lowering.calls import lower_call
from umlrl.ir.lowering.machines.attributes import get_machine_attributes
from umlrl.ir.lowering.machines.preparation import prepare_machines
from umlrl.ir.model.elements import Mark
from umlrl.ir.model.text import Text


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        (["i:initial A", "i -> A", "A -> i go"], "leads into an initial pseudostate"),
        (["i:initial A"], "has 0 outgoing transitions"),
        (["i:initial j:initial A", "i -> A", "j -> A"], "second initial pseudostate"),
        (["i:initial A", "i -> A [n > 0]"], "from an initial pseudostate has a guard"),
        (["A f:final", "f -> A go"], "starts where the machine has ended"),
        (["A c:choice", "A -> c", "c -> A go"], "nothing waits at a pseudostate"),
        (["A c:choice", "A -> c go"], "no transition leaves choice `c`"),
        (["A B c:choice", "c -> A [else]", "c -> B [else]"], "more than one `else`"),
        (["A B", "A .. B go"], "internal but has two different ends"),
        (["A B f:fork", "A -> f go", "f -> A", "f -> B"], "must lead to states in different"),
        (["B A{a | b} f:fork", "f -> a [n > 0]", "f -> b"], "from a fork has a guard"),
        (["A B j:join", "A -> j", "B -> j", "j -> A"], "must come from states in different"),
        (["A{a | b} j:join", "a -> j go", "b -> j", "j -> A"], "into a join has a trigger"),
        (["A j:junction k:junction", "j -> k", "k -> j"], "leads back to itself"),
        (["A | B", "A -> B go"], "crosses between the machine's regions"),
        (["B A{a p:exitPoint}", "B -> p go", "p -> B"], "exit point of `A` from outside"),
        (["A{i:initial a} B", "i -> B"], "leaves its region"),
        (["A{c:choice a | b} B", "c -> a [n > 0]", "c -> B [else]"], "while it is being entered"),
        (["A{H:deepHistory a}"], "starts at its history"),
        (["".join(f"s{n}{{" for n in range(30)) + "x"], "nested more than 24 deep"),
    ],
)
def test_ill_formed_machine_is_reported_with_its_location(load_model, lines, message):
    _, diagnostics = load_model(DEVICE_MODEL, parse_chart(*lines))
    (error,) = diagnostics.errors
    assert message in error.message
    assert error.location.line


@pytest.mark.parametrize(
    ("arrows", "missing"),
    [
        (["B -> A go"], True),
        (["B -> c go"], True),
        (["B -> a go"], False),
        (["B -> a go", "a -> b go", "A => b back"], False),
        (["B -> a go", "a -> c go"], True),
        (["B -> p go", "p -> b"], False),
        (["B -> p go", "p -> c"], True),
        (["B -> H go"], True),
        (["B -> H go", "H -> a"], False),
    ],
)
def test_region_needs_an_initial_state_if_it_is_entered_by_default(load_model, arrows, missing):
    machine = parse_chart("B A{a b p:entryPoint H:deepHistory | c}", *arrows)
    start = machine.regions[0].vertices[1].regions[0].vertices.pop()
    machine.transitions = [
        transition for transition in machine.transitions if transition.source is not start
    ]
    _, diagnostics = load_model(DEVICE_MODEL, machine)
    assert ["no initial state" in diagnostic.message for diagnostic in diagnostics] == [
        True
    ] * missing


def test_query_as_trigger_is_an_error(load_model):
    text = DEVICE_MODEL.replace("end", "operations go() : Integer = 1 end")
    (error,) = load_model(text, parse_chart("A B", "A -> B go"))[1]
    assert "the query Device::go can't trigger" in error.message


def test_composite_state_that_never_completes_gets_a_warning(load_model):
    (warning,) = load_model(DEVICE_MODEL, parse_chart("A{a} B", "A -> B"))[1]
    assert "never fires" in warning.message


def test_preparation_makes_names_unique_and_is_idempotent(load_model):
    machine = parse_chart(
        "A{a a :final H:shallowHistory | b} B{}", "A -> B go", "B -> A go, after(1)"
    )
    machine.name = "n"
    model, diagnostics = load_model(DEVICE_MODEL, machine)
    prepare_machines(model, diagnostics)
    assert not list(diagnostics)
    (cls,) = model.classes
    assert [operation.name for operation in cls.operations] == ["go", "afterB"]
    attributes = get_machine_attributes(cls)
    names = ["state.region", "state.A", "state.A2", "state.A.history", "afterB.elapsed"]
    assert [attribute.name for attribute in attributes] == names
    assert [literal.name for literal in attributes[1].type.literals] == ["a", "a2", "final"]


@pytest.mark.parametrize(("second", "errors"), [("0.5", 0), ("0.1", 1)])
def test_implicit_operation_inherits_the_marks_of_its_triggers(load_model, second, errors):
    machine = parse_chart("A B", "A -> B go", "B -> A go")
    for transition, probability in zip(machine.transitions[1:], ["0.5", second], strict=True):
        transition.triggers[0].marks["Event"] = Mark("Event", {"probability": Text(probability)})
    model, diagnostics = load_model(DEVICE_MODEL, machine)
    assert model.classes[0].operations[0].marks["Event"].values["probability"].text == "0.5"
    assert len(diagnostics.errors) == errors


def build_diamond_chain(kind, count):
    arrows = ["A -> p0 go", f"p{count} -> A [n < 9]"]
    for n in range(count):
        arrows += [f"p{n} -> p{n + 1} [n = {n}] / t", f"p{n} -> p{n + 1} [else] / u"]
    return parse_chart("A " + " ".join(f"p{n}:{kind}" for n in range(count + 1)), *arrows)


def build_history_chain(_, count):
    vertices = "".join(f"s{n}{{h{n}:shallowHistory t{n} " for n in range(count)) + "x"
    return parse_chart(
        vertices,
        "s0 -> s0 go",
        *(f"h{n} -> s{n + 1}" for n in range(count - 1)),
        f"h{count - 1} -> x",
    )


@pytest.mark.parametrize(
    ("make", "kind"),
    [(build_diamond_chain, "choice"), (build_diamond_chain, "junction"), (build_history_chain, "")],
)
def test_merging_paths_do_not_grow_the_tree_exponentially(interpret_chart, make, kind):
    def count_nodes(count):
        device = interpret_chart(make(kind, count))
        assert device.send_event("go")
        call = lower_call(device.cls, device.cls.get_all_operations()["go"], Diagnostics())
        return sum(1 for part in (*call.guards, call.effect) for _ in part.walk())

    assert count_nodes(16) <= 5 * count_nodes(8)
