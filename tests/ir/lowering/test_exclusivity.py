"""The proof that two guards exclude each other, against evaluation on every small state."""

from itertools import product

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from umlrl.frontend.typecheck.checker import NameScope
from umlrl.frontend.typecheck.driver import check_expression
from umlrl.ir.diagnostics import Diagnostics
from umlrl.ir.lowering.exclusivity import are_exclusive
from umlrl.ir.model.text import Text

MODEL = """model M enum Mode {off, slow, fast}
class C attributes x : Integer  y : Integer  r : Real  a : Boolean  b : Boolean  m : Mode end"""


def parse_guard(model_instance, text):
    model = model_instance.model
    return check_expression(Text(text), NameScope(model, model.classes[0]), Diagnostics())


@pytest.mark.parametrize(
    ("one", "other", "expected"),
    [
        ("a", "not a", True),
        ("a = true", "a = false", True),
        ("a and b", "not a or not b", True),
        ("a or b", "not a and not b", True),
        ("a implies b", "a and not b", True),
        ("x < 3", "3 <= x", True),
        ("x < 3", "x > 2", True),
        ("r < 3", "r > 2", False),
        ("x < -1", "x > 0", True),
        ("x < y", "y <= x", True),
        ("x = 1 or x = 2", "x > 2", True),
        ("m = Mode::off", "m = Mode::slow or m = Mode::fast", True),
        ("m <> Mode::off", "m <> Mode::slow", False),
        ("a <> true", "a <> false", False),
        ("a", "b", False),
    ],
)
def test_exclusivity_of_typical_guards(interpret_model, one, other, expected):
    empty = interpret_model(MODEL)
    assert are_exclusive(parse_guard(empty, one), parse_guard(empty, other)) == expected


OPERATORS = st.sampled_from(["<", "<=", "=", "<>", ">", ">="])
CONNECTIVES = st.sampled_from(
    ["({}) and ({})", "({}) or ({})", "({}) implies ({})", "not ({})", "({}) <> true"]
)
GUARDS = st.recursive(
    st.just("a") | st.builds("x {} {}".format, OPERATORS, st.sampled_from("01y")),
    lambda operands: st.builds(str.format, CONNECTIVES, operands, operands),
    max_leaves=4,
)


def test_no_state_satisfies_two_exclusive_guards(interpret_model):
    objects, exclusive_pairs = interpret_model(MODEL), set()
    for x, y, a in product([-1, 0, 1, 2, "null"], [0, 1], ["true", "false", "null"]):
        objects.run_command(f"c := new C; c.x := {x}; c.y := {y}; c.a := {a}")
    assert objects["C.allInstances()->size()"] == "30"

    @settings(max_examples=500, derandomize=True, deadline=None)
    @given(GUARDS, GUARDS)
    def check_pair(one, other):
        if are_exclusive(parse_guard(objects, one), parse_guard(objects, other)):
            exclusive_pairs.add((one, other))
            assert objects[f"C.allInstances()->select(({one}) and ({other}))->size()"] == "0"

    check_pair()
    assert len(exclusive_pairs) > 20
