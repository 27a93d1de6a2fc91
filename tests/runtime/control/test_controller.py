"""The controller's actions and verdicts, compared with independently known answers."""

import numpy as np
import pytest
import simpy
from runtime.control.cases import BROKEN, FUSE, SAFE, build_box_state, run_until_safe

import umlrl
from umlrl.runtime.control import exact_solver
from umlrl.runtime.solver.policy_iteration import PolicyIteration

LAZY = """
@Task(start="instance", until="safe", discount="0.9")
model Lazy
class Valve
attributes
  @Range(min="0", max="3")
  position : Integer init: 0;
operations
  @Reward(value="-30")
  turn() begin self.position := self.position + 1 end
end
constraints
context Valve @Goal() inv Open: position = 3
"""

LEDGE = """
@Task(start="instance", until="safe", discount="0.9", failure="-1")
model Ledge
class Arm
attributes
  @Range(min="0", max="6")
  left : Integer init: 6;
  dropped : Boolean init: false;
operations
  creep() begin self.left := self.left - 1 end
  @Draw(slips="bernoulli(0.01)")
  swing(slips : Boolean) begin self.left := 0; self.dropped := slips end
  @Failure()
  lost() : Boolean = dropped
end
constraints
context Arm @Goal() inv Placed: left = 0
"""


def test_controller_is_optimal_in_every_triggered_festo_state(festo, learned):
    solution, controller = umlrl.solve(festo), umlrl.Controller(festo, knowledge=learned[0])
    graph, names = solution.graph, solution.plant.metadata.actions
    chosen = np.array(graph.get_column("first_choice"))
    nodes, triggered = np.flatnonzero(graph.is_state), []
    for node, state in zip(nodes, solution.states(), strict=True):
        decision = controller.decide(state)
        assert decision.learning is None
        assert (decision.status == "monitoring") == bool(graph.is_safe[node])
        valid = list(graph.action[graph.first_choice[node] : graph.first_choice[node + 1]])
        chosen[node] += valid.index(names.index(decision.action))
        if graph.is_safe[node]:
            assert decision.action == "noAction"
        else:
            triggered.append((node, solution.value(state)))
    values = np.asarray(PolicyIteration(graph, 0.9).evaluate_choices(chosen).value)
    losses = [best - values[node] for node, best in triggered]
    assert len(losses) == 4360
    assert max(losses) < 1e-5
    assert controller.step(BROKEN) == "dm2.start()"
    assert controller.plan(BROKEN) == ["dm2.start()", "line.switchTo(Light2)"]


def test_controller_waits_for_event_that_enables_recovery(model_file):
    path = model_file(FUSE)
    actions = run_until_safe(umlrl.Controller(path), path, build_box_state(spares=0))
    assert (actions[0], actions[-1]) == ("noAction", "box.replace()")


def test_controller_stops_when_unrecoverable_and_resumes_after_repair(model_file):
    controller = umlrl.Controller(model_file(FUSE), parameters={"box.delivery": 0.0})
    for _ in range(2):
        with pytest.raises(umlrl.NoSafeConfiguration, match=r"box\.spares = 0") as stop:
            controller.step(build_box_state(spares=0))
        assert stop.value.proven
        assert controller.status == "stopped"
    # No action or event leads from the last state to this one.
    assert controller.step(build_box_state(spares=2)) == "box.replace()"
    assert controller.status == "reconfiguring"
    assert controller.step(build_box_state(spares=1, blown=False)) == "noAction"
    assert controller.status == "monitoring"


def test_failure_query_stops_controller_although_invariants_hold(model_file):
    with pytest.raises(umlrl.NoSafeConfiguration, match="@Failure"):
        umlrl.Controller(model_file(FUSE)).step(build_box_state(spares=1, blown=False, burnt=True))


def test_controller_recovers_although_waiting_has_higher_value(model_file):
    path = model_file(LAZY)
    assert umlrl.solve(path).action(umlrl.load_plant(path).instance_state) == "noAction"
    assert run_until_safe(umlrl.Controller(path), path, {}) == ["valve.turn()"] * 3


def test_shielded_controller_avoids_risk_and_ignores_unshielded_knowledge(model_file, tmp_path):
    path, state = model_file(LEDGE), {"arm.left": 6, "arm.dropped": False}
    assert umlrl.Controller(path, tmp_path / "k.db").step(state) == "arm.swing()"
    shielded = umlrl.Controller(path, tmp_path / "k.db", shield=True)
    assert run_until_safe(shielded, path, state) == ["arm.creep()"] * 6


def test_policy_that_never_recovers_is_overruled(model_file):
    path = model_file(LAZY)
    controller = umlrl.Controller(path, policy=umlrl.solve(path).policy())
    decision = controller.decide({"valve.position": 0})
    assert (decision.action, decision.learning.corrected) == ("valve.turn()", 3)


def test_trained_policy_needs_no_simulated_steps(festo, tmp_path):
    umlrl.solve(festo).policy().save(tmp_path / "best.policy")
    decision = umlrl.Controller(festo, policy=tmp_path / "best.policy").decide(BROKEN)
    assert (decision.action, decision.learning.steps) == ("dm2.start()", 0)


def test_policy_for_another_model_is_rejected(festo, model_file):
    policy = umlrl.solve(model_file(FUSE)).policy()
    with pytest.raises(umlrl.ModelError, match="no variable in common"):
        umlrl.Controller(festo, policy=policy)


def test_horizon_task_is_controlled_in_safe_states(model_file):
    text = LAZY.replace('"safe"', '"horizon"').replace('"-30"', '"2"').split("constraints")[0]
    controller = umlrl.Controller(model_file(text))
    assert [controller.step({"valve.position": position}) for position in (0, 3)] == [
        "valve.turn()",
        "noAction",
    ]


@pytest.mark.parametrize(
    ("state", "message"),
    [
        ({"line.np": 3}, "no value for dm1.Status, dm2.Status, line.mode, line.p"),
        (SAFE | {"line.np": True}, "line.np can't be True"),
        (SAFE | {"line.np": 13}, "0..12"),
        (SAFE | {"line.np": [[1]]}, "line.np can't be"),
        (SAFE | {"line.failureChance": 0.5}, "no variable"),
        (None, "a state is a dict"),
    ],
)
def test_invalid_state_is_rejected_and_controller_stays_usable(festo, state, message):
    controller = umlrl.Controller(festo)
    assert controller.step(SAFE | {"line.np": 1}) == "noAction"
    with pytest.raises(umlrl.ModelError, match=message):
        controller.step(state)
    assert controller.step(SAFE) == "noAction"


def test_status_is_restored_after_interrupted_learning(model_file, monkeypatch):
    controller, statuses = umlrl.Controller(model_file(FUSE)), []

    def raise_interrupt(*_):
        statuses.append(controller.status)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(exact_solver.ExactSolver, "solve_from", raise_interrupt)
        with pytest.raises(KeyboardInterrupt):
            controller.step(build_box_state(spares=1))
    assert (statuses, controller.status) == (["learning"], "monitoring")
    assert controller.step(build_box_state(spares=1)) == "box.replace()"


def test_sample_raises_invalid_state_in_yielding_process(festo):
    controller = umlrl.Controller(festo)

    def run_sensor():
        event = controller.sample(SAFE | {"line.np": 13})
        with pytest.raises(umlrl.ModelError, match=r"0\.\.12"):
            yield event
        return (yield controller.sample(SAFE)).action

    assert controller.clock.run(controller.clock.process(run_sensor())) == "noAction"


def test_controller_runs_on_own_or_shared_clock(festo, learned):
    standalone = umlrl.Controller(festo, knowledge=learned[0])
    for _ in range(3):
        standalone.step(BROKEN)
    assert standalone.clock.now == 1.0

    clock, log = simpy.Environment(), []
    controller = umlrl.Controller(festo, knowledge=learned[0], clock=clock)

    def run_sensor(state):
        for _ in range(2):
            yield clock.timeout(2)
            decision = yield controller.sample(state)
            log.append((clock.now, decision.action))

    clock.process(run_sensor(BROKEN))
    clock.process(run_sensor(SAFE))
    clock.run()
    assert log == [(2, "dm2.start()"), (2, "noAction"), (4, "dm2.start()"), (4, "noAction")]
