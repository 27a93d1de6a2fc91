"""`@Input`, `@Output`, and the goals and failures of `reach` and `avoid`."""

import pytest

import umlrl

TANK = """model Plant
class Tank
attributes
  @Input(values="Sequence{1, 5}") inflow : Integer
  @Range(min="0", max="3") level : Integer init: 0
operations
  @Output() beep()
  fill() begin self.beep(); self.level := self.level + 1 end pre: inflow > 2
  @Event() leak() begin self.beep(); self.level := self.level - 1 end post: level >= 2
statemachines psm Mode states
  start:initial Low High
transitions
  start -> Low { create }
  Low -> Low { [level < 1] fill() }
  Low -> High { [level >= 1] fill() }
  High -> High { fill() }
end
end
class Lamp attributes @Reconfigurable() on : Boolean init: false end
"""


@pytest.mark.parametrize("compiled", [False, True])
def test_outputs_of_undone_calls_are_not_reported(model_file, compiled):
    env = umlrl.make(model_file(TANK, "!create a, b : Tank"), compiled=compiled)
    env.reset(seed=1)
    # The mask tries both `fill` actions, and both `leak` events fail after their output.
    assert env.step("noAction")[4]["outputs"] == ()
    env.state = {"b.inflow": 5, "b.level": 2}
    assert env.step("b.fill()")[4]["outputs"] == ("b.beep()", "b.beep()")
    assert env.step("noAction")[4]["outputs"] == ()


def test_input_is_sampled_at_reset_and_at_every_tick(inline_model):
    tank = inline_model(TANK)
    assert tank.reset_to().enumerate_outcomes("noAction", "tank.inflow") == {1: 0.5, 5: 0.5}
    starts = {(tank.env.reset(seed=seed), tank["tank.inflow"])[1] for seed in range(20)}
    assert starts == {1, 5}


@pytest.mark.parametrize(
    ("declaration", "cause"),
    [
        ("@Input() x : Integer", "has no values to take"),
        ("@Input() @Parameter() x : Boolean init: true", "both @Input and @Parameter"),
        ('@Input(values="Sequence{1.5}") x : Integer', "can't draw"),
    ],
)
def test_input_without_values_is_error(model_file, declaration, cause):
    with pytest.raises(umlrl.ModelError, match=cause):
        umlrl.make(model_file(f"model M class A attributes {declaration} end"))


@pytest.mark.parametrize(
    "goal",
    ["High", "tank.High", "Tank::Mode::High", "level >= 2", "tank.level = 2 and not lamp.on"],
)
def test_reach_takes_state_names_and_ocl(model_file, goal):
    # Each of two fills waits for an inflow of 5; the last step earns 10, and the others -1.
    last = (0.5 * 10 - 0.5) / (1 - 0.5 * 0.99)
    expected = (-1 + 0.5 * 0.99 * last) / (1 - 0.5 * 0.99)
    assert umlrl.solve(model_file(TANK), reach=goal).mean_value == pytest.approx(expected)


def test_all_goals_must_hold_and_any_failure_ends_the_episode(model_file):
    env = umlrl.make(model_file(TANK), reach=["level = 1", "lamp.on"], avoid=["High", "false"])
    env.reset(options={"state": {"tank.inflow": 5}})
    assert env.step("tank.fill()")[1:3] == (-1, False)
    assert env.step("lamp.on.set(true)")[1:3] == (10, True)
    env.reset(options={"state": {"tank.inflow": 5, "tank.level": 1}})
    assert env.step("tank.fill()")[1:3] == (-200, True)


@pytest.mark.parametrize(
    ("goal", "expected"),
    [
        ("Hihg", "Did you mean `High`"),
        ("levl > 1", "Did you mean `level`"),
        ("level + 1", "Boolean"),
        ("self.oclIsKindOf(OclAny)", "fits several classes"),
        ("", "neither a state nor a condition"),
    ],
)
def test_unknown_goal_names_its_cause(model_file, goal, expected):
    with pytest.raises(umlrl.ModelError, match=f"(?s)--reach: .*{expected}"):
        umlrl.make(model_file(TANK), reach=goal)
