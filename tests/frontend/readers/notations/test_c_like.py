"""Translated random C expressions have the value that C defines."""

import operator
import random

from frontend.readers.samples import build_pump, build_transition, read_valid_sample

from umlrl.frontend.session import ShellSession


def divide_truncating(left, right):
    return int(left / right)


# C's binary operators, from the lowest precedence.
PRECEDENCE_LEVELS = [
    {"||": lambda x, y: bool(x or y)},
    {"&&": lambda x, y: bool(x and y)},
    {"==": operator.eq, "!=": operator.ne},
    {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge},
    {"+": operator.add, "-": operator.sub},
    {"*": operator.mul, "/": divide_truncating, "%": lambda x, y: x - divide_truncating(x, y) * y},
]
VARIABLES = {"a": -7, "b": 3, "p": True, "q": False}


def generate_expression(rng, level=0, depth=2):
    """Return a random expression with minimal parentheses, and its value."""
    if level == len(PRECEDENCE_LEVELS):
        if depth and rng.random() < 0.15:
            text, value = generate_expression(rng, 0, depth - 1)
            return f"({text})", value
        if rng.random() < 0.2:
            text, value = generate_expression(rng, level, depth)
            return rng.choice([(f"!{text}", not value), (f"- {text}", -value)])
        return rng.choice([*VARIABLES.items(), ("0", 0), ("2", 2), ("5", 5)])
    text, value = generate_expression(rng, level + 1, depth)
    while rng.random() < 0.22:
        symbol, apply = rng.choice(list(PRECEDENCE_LEVELS[level].items()))
        right, right_value = generate_expression(rng, level + 1, depth)
        if right_value or symbol not in "/%":
            text, value = f"{text} {symbol} {right}", apply(value, right_value)
    return text, value


def test_translated_assignments_match_c_semantics(tmp_path):
    rng = random.Random(4)
    cases = [generate_expression(rng) for _ in range(150)]
    transitions = [
        build_transition("Off", "Off", f"t{index}", effect=f"b = {text};")
        for index, (text, _) in enumerate(cases)
    ]
    session = ShellSession(read_valid_sample(tmp_path, build_pump("".join(transitions))))
    session.execute("new Pump('x')")
    for index, (text, value) in enumerate(cases):
        session.execute(f"x.a := -7; x.b := 3; x.p := true; x.q := false; x.t{index}()")
        assert session.evaluate("x.b").value == value, text
