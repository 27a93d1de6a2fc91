"""Deep nesting and extreme constants give a result or a located error."""

from functools import reduce

import pytest
from click.testing import CliRunner
from paths import SAFETY_CASES

from umlrl.cli import main

MODEL = """{task}
model M class A attributes
  @Range(min="0", max="3") n : Integer init: 0  k : Integer init: 0  b : Boolean init: false
operations up() post: n = n@pre + 1 and k = k@pre + 1 and b = not b@pre
  {operation}
end constraints context A
  @Goal() inv G: {goal}
"""


def format_model(task="", operation="", goal="n = 2"):
    return MODEL.format(task=task, operation=operation, goal=goal)


def nest_template(template, depth, innermost):
    """Substitute `template` into its own `$`, with the level in place of `#`."""
    levels = (template.replace("#", str(level)) for level in range(depth))
    return reduce(lambda inner, level: level.replace("$", inner), levels, innermost)


def run_check(path):
    return CliRunner().invoke(main, ["check", str(path)], catch_exceptions=False)


def test_25_nested_iterators_are_a_located_error():
    expected = "forall25.use:4: error: this can't be compiled: it needs more than 20 nested loops"
    assert expected in run_check(SAFETY_CASES / "forall25.use").output


@pytest.mark.parametrize(
    ("template", "depth", "cause"),
    [
        ("Set{n}->exists(x# | $)", 21, "20 nested loops"),
        ("(Set{n}->exists(x | x = #) or $)", 120, "95 nested blocks"),
        ("b and (k > # or ($))", 97, "190 nested parentheses"),
        ("Sequence{1..k div n}->exists(x# | $)", 20, "2,000 copies of this loop"),
    ],
)
def test_excessive_nesting_is_a_located_error(model_file, template, depth, cause):
    output = run_check(model_file(format_model(goal=nest_template(template, depth, "b")))).output
    assert f"model.use:7: error: this can't be compiled: it needs more than {cause}" in output


@pytest.mark.parametrize(
    "goal",
    [
        nest_template("Set{n}->forAll(x# | $)", 20, "n = 1"),
        nest_template("$ + k", 299, "k") + " = 300",
    ],
)
def test_nesting_within_limits_runs(inline_model, goal):
    plant = inline_model(format_model(goal=goal)).reset_to()
    plant.step("a.up()")
    assert plant.info["is_success"]


def test_timer_beyond_64_bits_is_accepted():
    assert run_check(SAFETY_CASES / "tick.use").exit_code == 0


@pytest.mark.parametrize("tick", [1e-12, 1e-9, 0.1, 1e9])
def test_timer_counts_ticks_at_any_scale(inline_model, tick):
    event = f'@Event(after="7 * {tick}") expire() post: n = 2'
    plant = inline_model(format_model(f'@Task(tick="{tick}")', event)).reset_to()
    fired = [plant.step() and bool(plant.info["events"]) for _ in range(7)]
    assert fired == [False] * 6 + [True]


@pytest.mark.parametrize("key", ["tick", "step", "failure"])
def test_infinite_task_value_is_a_located_error(model_file, key):
    output = run_check(model_file(format_model(f'@Task({key}="1e308 * 10")'))).output
    assert f"model.use:1: error: `{key}` is too large for a Real" in output


def test_invariant_bound_beyond_64_bits_gives_no_range(inline_model):
    plant = inline_model(format_model(goal="n = 2 inv Fits: 0 <= k and k <= 1e19")).reset_to()
    plant.step("a.up()")
    assert plant["a.k"] == 1
