import json
from dataclasses import asdict

import pytest

from umlrl.runtime.envs.trace import simulate_episode
from umlrl.runtime.storage.errors import ModelError


class ScriptedPolicy:
    def __init__(self, *actions):
        self.actions = list(actions)

    def action(self, state):
        if not self.actions:
            raise ModelError("the policy never saw this state")
        return self.actions.pop(0)


def test_trace_formats_as_text_and_json(tank):
    policy = ScriptedPolicy("tank.drain()", "tank.run(slow)", "tank.drain()")
    trace = simulate_episode(tank, policy, state={"tank.level": 3})
    reason = trace.steps[0].invalid
    assert "pumping" in reason
    assert str(trace).splitlines() == [
        "start",
        "    tank.level = 3",
        "    tank.speed = off",
        "    tank.leaking = false",
        "    tank.drained = 0",
        "    fails: tank.Low",
        "step 1, 0.1 s: tank.drain()",
        f"    invalid: {reason}",
        "    reward -11 (step -1, invalid -10)",
        "step 2, 0.2 s: tank.run(slow)",
        "    tank.speed: off -> slow",
        "    reward -1 (step -1)",
        "step 3, 0.3 s: tank.drain()",
        "    tank.level: 3 -> 2",
        "    tank.drained: 0 -> 1",
        "    holds: tank.Low",
        "    reward 9.5 (success +10, Tank::drain -0.5)",
        "success after 3 steps, with a total reward of -2.5",
    ]
    assert json.loads(json.dumps(asdict(trace)))["steps"][1]["changes"] == {"tank.speed": "slow"}


def test_default_actions_are_valid_and_seeded(example):
    traces = [simulate_episode(example("flowline"), seed=seed, steps=250) for seed in (0, 0, 1)]
    assert traces[0] == traces[1] != traces[2]
    assert (len(traces[0].steps), traces[0].ending) == (250, "truncated")
    assert not any(step.invalid for step in traces[0].steps)


def test_error_message_includes_the_partial_trace(tank):
    with pytest.raises(ModelError, match=r"(?s)never saw.*step 1, 0.1 s: tank.run\(fast\)"):
        simulate_episode(tank, ScriptedPolicy("tank.run(fast)"))
