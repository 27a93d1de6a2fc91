"""The effect check: every value that a call wrote is defined when the call returns."""

import pytest

from umlrl import ModelError
from umlrl.pipeline.artifacts import ModelSource
from umlrl.pipeline.build import build_model

GAUGE = """model M
enum Mode { off, on }
class A
attributes
  @Range(min="0", max="5", edge="clip") n : Integer init: 0;
  x : Real init: 1.0; b : Boolean init: false; m : Mode init: Mode::off;
  seen : Boolean init: false
operations
  @Internal() blank() begin self.n := 1 div self.n end
  %s
end"""


@pytest.mark.parametrize(
    ("name", "null", "value", "expected"),
    [
        ("n", "1 div self.n", "3", 3),
        ("x", "1 / self.n", "2.5", 2.5),
        ("b", "1 / self.n > 0", "true", True),
        ("m", "null", "Mode::on", "on"),
    ],
)
def test_undefined_value_may_be_overwritten_within_call(inline_model, name, null, value, expected):
    first = f"self.{name} := {null}; self.seen := self.{name}.oclIsUndefined()"
    plant = inline_model(
        GAUGE
        % f"""overwritten() begin {first}; self.{name} := {value} end
        left() begin {first}; if not self.seen then self.{name} := {value} end end"""
    ).reset_to()
    assert plant.list_valid_actions() == ["noAction", "a.overwritten()"]
    before = plant.env.state
    plant.step("a.left()")
    assert plant.info["invalid"] == f"A::{name} would be undefined"
    assert plant.env.state == before
    plant.step("a.overwritten()")
    assert (plant[f"a.{name}"], plant["a.seen"]) == (expected, True)


def test_caller_may_overwrite_undefined_value_of_nested_call(inline_model):
    operations = """overwritten() begin self.blank(); self.n := 4 end
        @Event() left() begin self.seen := true; self.blank() end"""
    plant = inline_model(GAUGE % operations).reset_to()
    plant.step()
    assert (plant["a.n"], plant["a.seen"], plant.info["events"]) == (0, False, ())
    plant.step("a.overwritten()")
    assert plant.info["invalid"] == ""
    assert plant.info["events"] == ("a.left()",)


TANKS = """model M
class Tank
attributes
  @Range(min="0", max="10", edge="clip") level : Real init: 1.0;
  @Parameter() area : Real init: 2.0
end
class Plant
operations
  @Choose(flow="Set{1, 2}")
  fill(flow : Integer)
    post: Tank.allInstances()->forAll(t | let room = t.area * flow - t.level@pre in
      t.level = t.level@pre + 1 / room)
end"""
TWO_TANKS = "!create t1, t2 : Tank\n!create plant : Plant"


@pytest.mark.parametrize(
    ("area", "level", "valid"),
    [(2, 1, [1, 2]), (2, 2, [2]), (2, 4, [1]), (0, 0, []), (1e-12, 0, [1, 2]), (-1, 3, [1, 2])],
)
def test_mask_tests_divisors_instead_of_trial_execution(inline_model, area, level, valid):
    plant = inline_model(TANKS, TWO_TANKS, parameters={"t2.area": area}).reset_to(t2_level=level)
    assert plant.list_valid_actions()[1:] == [f"plant.fill({flow})" for flow in valid]
    if 1 not in valid:
        plant.step("plant.fill(1)")
        assert plant.info["invalid"] == "Tank::level would be undefined"


def test_parameter_divisor_needs_no_trial_execution(model_file, models):
    for path in (model_file(TANKS, TWO_TANKS), models / "cartpole" / "drifting.use"):
        mask = build_model(ModelSource(path)).get_compilation().format_function("fill_mask")
        assert "try_action" not in mask


def test_divisor_written_by_call_needs_trial_execution(inline_model):
    plant = inline_model(GAUGE % "go() begin self.x := self.x - 1; self.b := 1 / self.x > 0 end")
    assert plant.reset_to(a_x=1.0).list_valid_actions() == ["noAction"]
    assert plant.reset_to(a_x=0.0).list_valid_actions() == ["noAction", "a.go()"]


def test_real_overflow_is_an_error_even_if_result_is_nan(inline_model):
    plant = inline_model(GAUGE % "go() begin self.x := self.x * self.x / (self.x * self.x) end")
    with pytest.raises(ModelError, match="past 1e308"):
        plant.reset_to(a_x=1e200).step("a.go()")
