import pytest
import simpy

from umlrl.runtime.envs.environment import WARM_UP_STEPS, Environment
from umlrl.runtime.storage.errors import ModelError


def schedule_call(clock, delay, callback):
    def run_process():
        yield clock.timeout(delay)
        callback()

    clock.process(run_process())


@pytest.mark.parametrize("compiled", [False, True])
@pytest.mark.parametrize(("delay", "step"), [(0, 1), (0.25, 3), (0.3, 3), (0.8, 8)])
def test_fired_event_is_reported_by_the_step_that_covers_its_time(tank, compiled, delay, step):
    clock = simpy.Environment()
    env = Environment(tank, clock=clock, compiled=compiled)
    env.reset(seed=0)
    schedule_call(clock, delay, lambda: env.fire("tank.leak()"))
    outcomes = [env.step(0) for _ in range(10)]
    event_steps = [
        (i, r, info["events"]) for i, (_, r, *_, info) in enumerate(outcomes, 1) if r != -1
    ]
    assert event_steps == [(step, -4, ("tank.leak()",))]
    assert (clock.now, env.state["tank.leaking"]) == (1, True)


@pytest.mark.parametrize("compiled", [False, True])
def test_events_fired_between_steps_are_reported_by_the_next_step(tank, compiled):
    env = Environment(tank, compiled=compiled)
    env.reset(seed=0)
    env.step(0)
    assert not env.fire("tank.mend()")
    assert all(env.fire(name) for name in ["tank.leak()", "tank.mend()"] * 50)
    _, reward, *_, info = env.step(0)
    assert (reward, len(info["events"])) == (-151, 100)
    _, reward, *_, info = env.step(0)
    assert (reward, info["events"]) == (-1, ())
    with pytest.raises(ModelError, match=r"Did you mean `tank.leak\(\)`"):
        env.fire("tank.leak")


def test_default_clock_includes_the_ticks_that_bypassed_it(tank):
    env = Environment(tank, compiled=True)
    for _ in range(3):
        env.reset()
        for _ in range(10):
            env.step(0)
    assert env.clock.now == 3
    schedule_call(env.clock, 0.15, lambda: env.fire("tank.leak()"))
    assert [env.step(0)[1] for _ in range(3)] == [-1, -4, -1]


def test_real_time_clock_paces_steps_from_the_reset(tank, monkeypatch):
    wall_time = [0.0]
    monkeypatch.setattr(simpy.rt, "monotonic", lambda: wall_time[0])
    monkeypatch.setattr(
        simpy.rt, "sleep", lambda seconds: wall_time.append(wall_time.pop() + seconds)
    )
    env = Environment(tank, clock=simpy.RealtimeEnvironment(factor=2))
    for episode in (1, 2):
        wall_time[0] += 60
        env.reset()
        for _ in range(5):
            env.step(0)
        assert wall_time[0] == pytest.approx(61 * episode)


def test_step_inside_a_simpy_process_raises(tank):
    env = Environment(tank)
    env.reset()
    schedule_call(env.clock, 0.05, lambda: env.step(0))
    with pytest.raises(ModelError, match="a SimPy process can't call it"):
        env.step(0)


def test_shared_clock_keeps_running_after_compilation(tank):
    clock, real_time_clock = (
        simpy.Environment(),
        simpy.RealtimeEnvironment(factor=1e-9, strict=False),
    )
    envs = [Environment(tank, clock=shared_clock) for shared_clock in (clock, real_time_clock)]
    for env in envs:
        env.reset()
        schedule_call(env.clock, (WARM_UP_STEPS + 5) * 0.1, lambda env=env: env.fire("tank.leak()"))
        assert [n for n in range(1, WARM_UP_STEPS + 9) if env.step(0)[4]["events"]] == [
            WARM_UP_STEPS + 5
        ]
    assert [env.compiled for env in envs] == [True, False]
