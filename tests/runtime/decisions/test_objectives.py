"""The controller, `verify`, the shield and the exports under the objectives average and horizon."""

import pytest

import umlrl

# The upgrade doubles the income, and pays for itself only after 5,000 steps.
MILL = """
@Task(objective="average", until="horizon", horizon="10", idle="false")
model Mill
class Mill
attributes
  isUpgraded : Boolean init: false
operations
  @Reward(value="if isUpgraded then 2 else 1 endif")
  grind() begin end
  @Reward(value="-5000")
  upgrade() begin self.isUpgraded := true end
    pre: not isUpgraded
end
"""

# Scrapping a worn tool restarts the episode, for a gain of (10 - 2) / 2 instead of 1.
TOOL = """
@Task(objective="average", until="horizon", idle="false", failure="-2")
model Tool
class Tool
attributes
  isWorn : Boolean init: false
  isScrapped : Boolean init: false
operations
  @Reward(value="if isWorn then 1 else 10 endif")
  cut() begin self.isWorn := true end
  scrap() begin self.isScrapped := true end
    pre: isWorn
  @Failure() isLost() : Boolean = isScrapped
end
"""

FEEDER = """
@Task(objective="average", until="horizon", unsafe="0")
model Feeder
class Feeder
attributes
  @Range(min="0", max="3") load : Integer init: 0
operations
  connect() begin self.load := self.load + 1 end
  shed() begin self.load := self.load - 1 end
  @Reward() income() : Integer = load
constraints
  @Goal() inv rated: load <= 2
end
"""

# From speed 2 the only action is to accelerate into the failure.
CART = """
@Task(objective="horizon", until="horizon", horizon="4", idle="false", failure="-10")
model Cart
class Cart
attributes
  @Range(min="0", max="3") speed : Integer init: 0
operations
  @Reward(value="1")
  accelerate() begin self.speed := self.speed + 1 end
  coast() begin end
    pre: speed < 2
  @Failure() isDerailed() : Boolean = speed = 3
end
"""


def test_average_controller_makes_an_investment_that_a_discount_rejects(model_file):
    state = {"mill.isUpgraded": False}
    assert umlrl.Controller(model_file(MILL)).step(state) == "mill.upgrade()"
    discounted = MILL.replace('objective="average"', 'discount="0.999"')
    assert umlrl.Controller(model_file(discounted)).step(state) == "mill.grind()"


def test_average_controller_does_not_postpone_a_reward_that_leaves_the_gain_equal(model_file):
    # Grinding earns nothing, so every policy has gain 0. Ties would go to `grind`, by its name.
    text = MILL.replace("if isUpgraded then 2 else 1 endif", "0").replace("-5000", "5")
    assert umlrl.Controller(model_file(text)).step({"mill.isUpgraded": False}) == "mill.upgrade()"


def test_verify_follows_the_average_controller(model_file):
    result = umlrl.verify(model_file(MILL))
    assert "never_best" not in [finding.kind for finding in result.findings]
    assert sum(result.controller.reward_parts.values()) == pytest.approx((-5000 + 9 * 2) / 10)


@pytest.mark.parametrize("format_name", ["ocl", "python", "soil"])
def test_exports_keep_the_optimal_gain(model_file, format_name):
    assert "mill.upgrade()" in umlrl.export(model_file(MILL), format_name)


def test_average_decision_restarts_from_the_instance_and_not_the_queried_state(model_file):
    state = {"tool.isWorn": True, "tool.isScrapped": False}
    decision = umlrl.Controller(model_file(TOOL)).decide(state)
    assert (decision.action, decision.proven) == ("tool.scrap()", True)


def test_average_controller_recovers_although_the_overload_has_a_higher_gain(model_file):
    path, state = model_file(FEEDER), {"feeder.load": 3}
    assert umlrl.solve(path).action(state) == "noAction"
    assert umlrl.Controller(path).step(state) == "feeder.shed()"


@pytest.mark.parametrize(
    "create_controller", [umlrl.Controller, lambda path: umlrl.export(path, "c")]
)
def test_horizon_objective_has_no_controller(model_file, create_controller):
    with pytest.raises(umlrl.ModelError, match="depends on the steps left"):
        create_controller(model_file(CART))


def test_verify_under_a_horizon_has_findings_and_no_statistics(model_file):
    path = model_file(CART)
    result = umlrl.verify(path)
    assert ("doomed", 1) in [(finding.kind, finding.count) for finding in result.problems]
    assert result.problems[0].trace.start == {"cart.speed": 0}
    assert (result.controller, result.policy) == (None, None)
    assert "`evaluate` estimates them" in str(result)
    with pytest.raises(umlrl.ModelError, match="without a policy"):
        umlrl.verify(path, umlrl.solve(path).policy())


def test_shield_masks_for_any_number_of_steps_left(model_file):
    env = umlrl.make(model_file(CART), shield=True)
    env.reset(seed=0)
    env.step("cart.accelerate()")
    for _ in range(2):
        assert "shield masks it" in env.step("cart.accelerate()")[-1]["invalid"]
