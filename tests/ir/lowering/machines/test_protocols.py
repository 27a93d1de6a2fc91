"""Protocol machines, against the behavior of USE."""

from itertools import pairwise

import pytest

from umlrl.ir.lowering.machines.attributes import get_machine_attributes
from umlrl.ir.lowering.machines.reactions import lower_reaction
from umlrl.ir.lowering.machines.ticks import lower_tick
from umlrl.ir.model.statements import Block, SetAttribute

TANK = """
model M
class Tank
attributes
  level : Integer init: 0;
operations
  fill(k : Integer) begin self.level := self.level + k end
  drain() begin self.level := 0 end
  rinse() begin self.fill(9); self.drain() end
  look() begin end
  seal() begin end
statemachines
  psm Fill
  states
    i:initial
    empty [self.level = 0]
    partial [self.level < 6]
    full [self.level >= 5]
    sealed:final
  transitions
    i -> empty { create }
    empty -> partial { [k > 0] fill() [self.level < 5] }
    empty -> full { [k > 0] fill() }
    empty -> empty { rinse() }
    partial -> partial { [self.level < 3] fill() [self.level = self.level@pre + k] }
    partial -> full { fill() }
    partial -> empty { drain() }
    full -> empty { drain() }
    full -> sealed { seal() }
    full -> partial
  end
end
class Leaky < Tank
operations
  fill(level : Integer) begin self.level := self.level + level - 1 end
end
"""


def get_active_state(tank):
    names = ("empty", "partial", "full", "sealed")
    return next(name for name in names if tank[f"t.oclIsInState({name})"] == "true")


@pytest.mark.parametrize(
    ("cls", "calls", "accepted", "final"),
    [
        ("Tank", "fill(2)", True, "partial"),
        ("Tank", "fill(7)", True, "full"),
        ("Tank", "fill(0)", False, "empty"),
        ("Tank", "drain()", False, "empty"),
        ("Tank", "fill(2) fill(2)", True, "partial"),
        ("Tank", "fill(3) fill(1)", False, "partial"),
        ("Tank", "fill(2) fill(3)", False, "partial"),
        ("Tank", "fill(3) fill(2)", True, "full"),
        ("Tank", "fill(2) fill(3) drain()", True, "empty"),
        ("Tank", "fill(7) seal() look()", True, "sealed"),
        ("Tank", "rinse()", True, "empty"),
        ("Tank", "rinse() drain()", False, "empty"),
        ("Leaky", "fill(5)", True, "partial"),
        ("Leaky", "fill(0)", False, "empty"),
    ],
)
def test_outcome_of_the_body_selects_exactly_one_transition(
    interpret_model, cls, calls, accepted, final
):
    tank = interpret_model(TANK, f"new {cls}('t')")
    assert [tank.run_command(f"t.{call}") for call in calls.split()][-1] == accepted
    assert get_active_state(tank) == final


def test_creation_checks_the_invariant_of_the_initial_state(interpret_model):
    assert not interpret_model(TANK.replace("init: 0", "init: 1")).run_command("new Tank")


def test_transitions_with_no_trigger_never_fire(interpret_model):
    assert lower_tick(interpret_model(TANK).model.classes[0]) is None


def test_plain_transition_is_one_guard_and_one_assignment(interpret_model, models):
    drill = interpret_model((models / "festo" / "festo.use").read_text()).model.classes[0]
    reaction = lower_reaction(drill, drill.get_all_operations()["start"])
    assert len(reaction.guards) == 1
    assert isinstance(reaction.before, Block) and not reaction.before.statements
    assert isinstance(reaction.after, SetAttribute)
    assert reaction.local_variables == ()
    assert [attribute.name for attribute in get_machine_attributes(drill)] == ["Status"]


def test_machine_may_have_thousands_of_states(interpret_model):
    names = [f"s{n}" for n in range(2000)]
    arrows = [f"{a} -> {b} {{ next() }}" for a, b in pairwise(names)]
    text = f"""model M class C operations next() begin end statemachines psm Ring
        states i:initial {" ".join(names)} transitions i -> s1500 {" ".join(arrows)} end end"""
    ring = interpret_model(text, "new C('c')", "c.next()", "c.next()")
    assert ring["c.oclIsInState(s1502)"] == "true"
