"""Completion events across objects, pools and subclasses, in generated code."""

import pytest
from ir.lowering.charts import parse_chart
from ir.lowering.compiled_charts import compile_model
from ir.lowering.interpreted_models import load_with_machines

from umlrl.runtime.envs.environment import Environment

CLIENT_SERVER_MODEL = """model M
class Client end
class Server attributes n : Integer init: 0; end
association Uses between Client[1] role client Server[1] role server end"""


@pytest.fixture
def make_env(model_file):
    def make_env(text, *charts, compiled=False):
        """Return an environment in which each class of `text` has one of `charts`, in order."""
        machines = [parse_chart(*lines, is_silent=True) for lines in charts]
        model, diagnostics = load_with_machines(model_file(text), machines, range(len(machines)))
        env = Environment(compile_model(model, diagnostics), compiled=compiled)
        env.reset(seed=0)
        return env

    return make_env


def test_completion_that_calls_its_caller_waits_for_the_end_of_the_tick(make_env):
    env = make_env(
        CLIENT_SERVER_MODEL,
        ["Idle Asking Done", "Idle -> Asking go / self.server.ask()", "Asking -> Done answer"],
        ["Idle Working", "Idle -> Working ask", "Working -> Idle / self.client.answer()"],
    )
    env.step("client.go()")
    assert env.state == {"client.Life": "Done", "server.Life": "Idle"}


@pytest.mark.parametrize("compiled", [False, True])
def test_completion_loop_that_increments_another_object_runs_to_its_end(make_env, compiled):
    increment = "self.server.n := (self.server.n + 1).min(9)"
    client = [
        "W A B",
        "W -> A go",
        f"A -> B [self.server.n >= 0] / {increment}",
        "B -> A",
        "B -> A",
    ]
    env = make_env(CLIENT_SERVER_MODEL, client, compiled=compiled)
    env.step("client.go()")
    assert env.state["server.n"] == 9


def test_new_pool_object_dispatches_completion_events_at_creation(make_env):
    text = """model M
        @Pool(size="2") class Job end
        class Shop operations add() begin declare j : Job; j := new Job; j.run() end end"""
    env = make_env(text, ["New Ready Running", "New -> Ready", "Ready -> Running run"])
    env.step("shop.add()")
    assert sorted(value for name, value in env.state.items() if name.endswith("Life")) == [
        "Ready",
        "Running",
    ]


def test_subclass_dispatches_completion_events_of_an_inherited_machine(make_env):
    text = "model M class Pump end class Booster < Pump end"
    env = make_env(text, ["Off Starting On", "Off -> Starting go", "Starting -> On"])
    env.step("booster.go()")
    assert env.state == {"pump.Life": "Off", "booster.Life": "On"}
