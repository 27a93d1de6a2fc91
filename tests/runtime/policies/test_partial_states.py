"""A state may omit only the variables that cannot change the answer."""

import pytest

import umlrl

DRILL = """
@Task(until="horizon", horizon="20")
model Shop
class Drill
attributes
  running : Boolean init: false
  broken : Boolean init: false
  lamp : Boolean init: false
operations
  @Reward(value="1") start() pre: not broken post: running
  repair() pre: broken post: not broken
  @Event(probability="0.2") fail() pre: running post: broken and not running
  @Event(probability="0.5") blink() post: lamp = not lamp@pre
end
"""


@pytest.fixture(params=["solution", "policy"])
def source(request, model_file):
    solution = umlrl.solve(model_file(DRILL))
    return solution if request.param == "solution" else solution.policy()


@pytest.mark.parametrize("method", ["action", "value"])
def test_omitted_variable_that_matters_is_named(source, method):
    with pytest.raises(umlrl.ModelError, match=r"omits drill\.broken, on which"):
        getattr(source, method)({"drill.running": False, "drill.lamp": True})


def test_omitted_variable_that_cannot_matter_is_accepted(source):
    state = {"drill.running": False, "drill.broken": True}
    assert source.action(state) == "drill.repair()"
    assert source.value(state) == pytest.approx(source.value(state | {"drill.lamp": True}))


def test_instance_state_fills_in_omitted_variables(source):
    assert source.action(source.plant.instance_state | {"drill.lamp": True}) == "drill.start()"


def test_state_unknown_to_policy_counts_as_another_answer(model_file):
    policy = umlrl.train(model_file(DRILL), steps=1)
    assert len(policy) == 1
    with pytest.raises(umlrl.ModelError, match=r"omits drill\.broken"):
        policy.action({"drill.running": False, "drill.lamp": False})
