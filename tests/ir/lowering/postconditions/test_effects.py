"""Postconditions lowered to effects: assignments, uniform samples, checks and errors."""

import random
from fractions import Fraction

import pytest

from umlrl.ir.diagnostics import Diagnostics
from umlrl.ir.lowering.postconditions.effects import lower_postconditions
from umlrl.ir.model.statements import For, Require, Satisfy

MODEL = """
model M
class Node
attributes
  x : Integer init: 1;
  y : Integer init: 2;
  on : Boolean init: false;
  twice : Integer derive: 2 * x;
operations
  {marks}
  act(other : Node, k : Integer){result}
  total() : Integer = x + y;
end
association Chain between Node[0..1] role prev Node[0..1] role next end
association Holds between Node[0..1] role holder Node[*] role parts end
constraints
context Node::act(other : Node, k : Integer){result}
post: {post}
"""

OBJECTS = (
    "create a, b, c : Node",
    "insert (c, b) into Chain; insert (b, a) into Chain",
    "insert (a, b) into Holds; insert (a, c) into Holds",
)
X_VALUES = "Sequence{a.x, b.x, c.x}"


def build_model_text(post, modifies="", result=""):
    marks = f'@Modifies(names="{modifies}")' if modifies else ""
    return MODEL.format(post=post, marks=marks, result=result)


def find_effect_nodes(model_instance, node_type):
    effect = model_instance.lower_operation("a", "act").effect
    return [node for node in effect.walk() if isinstance(node, node_type)]


@pytest.mark.parametrize(
    ("post", "query", "value", "checks"),
    [
        ("x = x@pre + k", "a.x", "4", 0),
        ("k + 2 = x", "a.x", "5", 0),
        ("x = y", "Sequence{a.x, a.y}", "Sequence{2,2}", 0),
        ("x = y@pre and y = x@pre", "Sequence{a.x, a.y}", "Sequence{2,1}", 0),
        ("x = y + 1 and y = 7", "a.x", "8", 0),
        ("y = twice and x = 4", "a.y", "8", 0),
        ("on = (total() = 9) and x = 4 and y = 5", "a.on", "true", 0),
        ("twice = y and x = 4", "a.y", "8", 0),
        ("on", "a.on", "true", 0),
        ("not on and x = x@pre", "a.on", "false", 0),
        ("let z = x + 1 in y = z and x = 5", "a.y", "6", 0),
        ("let k = k + 1 in x = k and (let k = 9 in y = k)", "a.x * a.y", "36", 0),
        ("(x > 3 implies on) and x = 4", "a.on", "true", 0),
        ("(x@pre > 3 implies on) and x = 4", "a.on", "false", 0),
        ("if k > 0 then x = y else y = x endif", "a.x", "2", 0),
        ("(k > 0 implies x = 7) and (k <= 0 implies x = 8)", "a.x", "7", 0),
        ("(k < 0 implies x = x@pre + 1) and x <= 3", "a.x", "1", 1),
        ("x = x@pre + other.x@pre", "a.x", "2", 0),
        ("parts->forAll(p | p.x = p.x@pre + y)", X_VALUES, "Sequence{1,3,3}", 0),
        ("parts->forAll(p | p.y = p.next.x and p.x = 5)", "b.y * 10 + c.y", "15", 0),
        ("Set{self, prev}->forAll(n | n.x = n.prev.x + 1)", X_VALUES, "Sequence{3,2,1}", 1),
        ("x = other.x + 1 and other.x = 5", X_VALUES, "Sequence{6,5,1}", 2),
        ("x = 12 / k", "a.x", "4", 1),
        ("x = 10 / k", "a.x", None, 1),
        ("x = 4 and x = 5", "a.x", None, 2),
        ("x = 4 and prev.next.x = 5", "a.x", None, 2),
        ("x = 4 and prev.next.x = prev.next.x@pre", "a.x", None, 1),
        ("parts->forAll(p | x = p.parts->size() + p.prev->size())", "a.x", None, 1),
        ("x = 9 and x < 5", "a.x", None, 1),
        ("holder.parts->forAll(p | p.on)", "a.on", None, 1),
        ("holder.parts->includes(other)", "a.on", None, 1),
        ("holder.parts->excludes(other)", "a.on", None, 1),
        ("holder = other", "b.parts", "Set{a}", 0),
        ("next = other and on", "Sequence{a.next, c.next}", "Sequence{b,null}", 0),
        ("prev = null", "b.next", "null", 0),
        ("parts = parts@pre->excluding(other)", "a.parts", "Set{c}", 0),
        ("parts->excludes(other)", "a.parts", "Set{c}", 0),
        ("parts->includes(other)", "a.parts", "Set{b,c}", 0),
        ("not parts->includes(self)", "a.parts", "Set{b,c}", 0),
        ("x = parts->size() and parts->includes(self)", "a.x", "3", 0),
        ("other.parts->includes(other) and parts->excludes(other)", "b.holder", "b", 2),
        ("parts->includes(other) and parts->excludes(other)", "a.parts", None, 2),
        ("parts@pre->forAll(p | p.holder = other)", "b.parts", "Set{b,c}", 0),
    ],
)
def test_equations_are_assigned_in_dependency_order(interpret_model, post, query, value, checks):
    model_instance = interpret_model(build_model_text(post), *OBJECTS)
    assert model_instance.get_outcomes("a", "act", query, other="b", k=3) == {value: 1}
    assert len(find_effect_nodes(model_instance, Require)) == checks


@pytest.mark.parametrize("post", ["result = x and x = k", "x = k and x = result"])
def test_equation_on_result_assigns_it(interpret_model, post):
    assert (
        interpret_model(build_model_text(post, result=" : Integer"), *OBJECTS, "r := a.act(b, 3)")[
            "r"
        ]
        == "3"
    )


@pytest.mark.parametrize(
    ("post", "modifies", "query", "values", "groups"),
    [
        ("x > x@pre", "", "a.x", "2 3", 1),
        ("x = x@pre + 1 or x = x@pre - 1", "", "a.x", "0 2", 1),
        ("x > x@pre + k", "", "a.x", "", 1),
        ("x > x@pre and y = x + 1", "", "a.x * 10 + a.y", "23 34", 1),
        ("x > x@pre and y < y@pre", "", "a.x * 10 + a.y", "20 21 30 31", 2),
        ("x <> x@pre and y <> y@pre and x + y = 3", "", "a.x * 10 + a.y", "3 21 30", 1),
        ("x > y and y = 1", "x", "a.x", "2 3", 1),
        ("true", "on", "a.on", "false true", 1),
        ("x = 2", "x", "a.x", "2", 0),
        ("other.x < 2", "other.x", "b.x", "0 1", 1),
        ("if k > 0 then x > x@pre else x = 0 endif", "", "a.x", "2 3", 1),
        ("k < 0 implies x > x@pre", "", "a.x", "1", 1),
        ("(k < 0 implies x > x@pre) and y > y@pre - x", "", "a.x * 10 + a.y", "12 13", 1),
        ("x > x@pre and (x = 3 implies y = 0)", "", "a.x * 10 + a.y", "22 30", 1),
        ("if x > 2 then y = 0 else y > 1 and x = 0 endif", "x, y", "a.x * 10 + a.y", "2 3 30", 1),
        ("let old = x@pre in x > old", "", "a.x", "2 3", 1),
        ("parts->forAll(p | p.x > p.x@pre)", "", "b.x * 10 + c.x", "22 23 32 33", 1),
        ("parts->one(p | p.on <> p.on@pre)", "", "parts_on", "b c", 1),
        ("parts.x->sum() = 1", "parts.x", "b.x * 10 + c.x", "1 10", 1),
        (
            "parts->forAll(p | p.x > p.x@pre) and parts->isUnique(x)",
            "",
            "b.x * c.x + b.x",
            "8 9",
            1,
        ),
    ],
)
def test_constrained_attributes_are_sampled_uniformly(
    interpret_model, post, modifies, query, values, groups
):
    model_instance = interpret_model(build_model_text(post, modifies), *OBJECTS)
    query = query.replace("parts_on", "a.parts->any(on)")
    expected = values.split() or [None]
    probabilities = {value: Fraction(1, len(expected)) for value in expected}
    assert model_instance.get_outcomes("a", "act", query, other="b", k=3) == probabilities
    assert len(find_effect_nodes(model_instance, Satisfy)) == groups


@pytest.mark.parametrize(
    ("post", "modifies", "per_object"),
    [
        ("parts->forAll(p | p.x > p.x@pre) and parts->forAll(q | q.x < 3)", "", True),
        ("parts->forAll(p | p.x > 1 and p.y = p.x)", "parts.x", True),
        ("parts->forAll(p | p.x > p.x@pre and p.x <> p.next.x)", "", False),
    ],
)
def test_independent_objects_are_sampled_separately(interpret_model, post, modifies, per_object):
    (outermost,) = (
        interpret_model(build_model_text(post, modifies), *OBJECTS)
        .lower_operation("a", "act")
        .effect.statements
    )
    assert isinstance(outermost, For if per_object else Satisfy)


@pytest.mark.parametrize(
    ("post", "modifies", "message"),
    [
        ("x = x + 1", "", "`x` depends on itself"),
        ("x = y and y = x", "", "`x` and `y` depend on each other"),
        ("x > 0 implies x = 0", "", "`x` depends on itself"),
        ("x = twice + 1", "", "`x` depends on itself"),
        ("x = total()", "", "`x` depends on itself"),
        ("parts->forAll(p | p.next.x = 0 implies p.x = 1)", "", "`x` depends on itself"),
        ("x > x@pre and (x = 3 implies y > y@pre)", "", "whether `y` is sampled depends on"),
        ("other.oclIsNew()", "", "new object"),
        ("result > 0", "", "reads `result`, which nothing assigns"),
        ("true", "onn", "Did you mean `on`?"),
        ("true", "next", "can't sample `next`"),
        ("true", "twice", "can't sample `twice`"),
    ],
)
def test_invalid_postcondition_is_reported_with_its_location(
    interpret_model, post, modifies, message
):
    model, diagnostics = (
        interpret_model(build_model_text(post, modifies, " : Integer")).model,
        Diagnostics(),
    )
    lower_postconditions(model.classes[0].operations[0], diagnostics)
    (error,) = diagnostics.errors
    assert message in str(error)
    assert error.location.line


def generate_postcondition(rng, objects, depth):
    def generate_object():
        return rng.choice(objects) + rng.choice(["", "", "", ".prev@pre"])

    def generate_slot():
        return f"{generate_object()}.{rng.choice('xy')}"

    def generate_value():
        return rng.choice(
            [
                str(rng.randrange(3)),
                generate_slot(),
                f"{generate_slot()}@pre",
                f"({generate_slot()}@pre + 1)",
            ]
        )

    def generate_nested(*names):
        return f"({generate_postcondition(rng, [*objects, *names, *names], depth - 1)})"

    name = f"v{depth}"
    plain = [
        lambda: f"{generate_slot()} = {generate_value()}",
        lambda: f"{generate_slot()} = {generate_value()}",
        lambda: f"{rng.choice(['', 'not '])}{generate_object()}.on",
        lambda: f"{generate_object()}.{rng.choice(['next', 'holder'])} = {rng.choice(objects)}",
        lambda: (
            f"{generate_object()}.parts->{rng.choice(['in', 'ex'])}cludes({rng.choice(objects)})"
        ),
        lambda: f"{(sampled := generate_slot())} <> {sampled}@pre",
    ]
    compound = [
        lambda: f"{generate_nested()} and {generate_nested()}",
        lambda: f"{generate_nested()} and {generate_nested()}",
        lambda: f"({generate_value()} = {generate_value()}) implies {generate_nested()}",
        lambda: (
            f"if {generate_value()} = 1 then {generate_nested()} else {generate_nested()} endif"
        ),
        lambda: f"self.parts{rng.choice(['', '@pre'])}->forAll({name} | {generate_nested(name)})",
        lambda: f"let {name} = {rng.choice(objects)}.prev in {generate_nested(name)}",
    ]
    return rng.choice(compound if depth else plain)()


def count_accepted_calls(interpret_model, seed):
    """Count the calls that were accepted, each of which must satisfy its whole postcondition."""
    rng = random.Random(seed)
    post = generate_postcondition(rng, ["self", "other"], rng.randint(1, 3))
    ring = "insert (a, c) into Chain; insert (b, a) into Holds; b.x := 0; c.y := 1"
    model_instance, diagnostics = (
        interpret_model(build_model_text(post), *OBJECTS, ring),
        Diagnostics(),
    )
    operation = model_instance.model.classes[0].operations[0]
    lower_postconditions(operation, diagnostics)
    if diagnostics.errors:
        return 0
    full_check = [Require(operation.postconditions[0].condition.expression, "")]
    accepted = 0
    for other in "ab":
        unchecked = model_instance.get_outcomes("a", "act", X_VALUES, other=other, k=0)
        assert (
            model_instance.get_outcomes("a", "act", X_VALUES, full_check, other=other, k=0)
            == unchecked
        ), post
        accepted += None not in unchecked
    return accepted


def test_accepted_calls_satisfy_random_postconditions(interpret_model):
    assert sum(count_accepted_calls(interpret_model, seed) for seed in range(150)) > 100
