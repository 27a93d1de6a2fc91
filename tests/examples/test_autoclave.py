"""models/autoclave against a value iteration on the same machine, flattened by hand."""

from typing import NamedTuple

import pytest
from examples.exact import compute_optimal_values

import umlrl

PHASES = {"Heating": (2, "Holding"), "Holding": (4, "Sterile")}


class Autoclave(NamedTuple):
    main: str = "Idle"
    phase: str | None = None
    """The programme's state, or the one that it was left in."""
    waited: int = 0
    leaking: bool = False
    interrupted: bool = False


def apply_trip(state):
    if state.main == "Running" and state.leaking:
        aborted = Autoclave("Idle", state.phase)
        return 0.3, aborted if state.interrupted else aborted._replace(
            main="Tripped", interrupted=True
        )
    return 0, state


def advance_timers(state):
    for phase, (seconds, next_phase) in PHASES.items():
        if state.main == "Running" and state.phase == phase:
            done = state.waited + 1 == seconds
            state = (
                state._replace(phase=next_phase, waited=0)
                if done
                else state._replace(waited=state.waited + 1)
            )
    return 1, state


def apply_leak(state):
    return 0.2 * (state.main == "Running"), state._replace(leaking=True)


def run_tick(state, reward=0):
    outcomes = [(1, state)]
    for event in (apply_trip, advance_timers, apply_leak):
        splits = [(probability, before, *event(before)) for probability, before in outcomes]
        outcomes = [
            outcome
            for c, before, p, after in splits
            for outcome in ((c * p, after), (c * (1 - p), before))
            if outcome[0]
        ]
    return [(probability, after, reward) for probability, after in outcomes]


def list_choices(state):
    yield run_tick(state)
    if state.main != "Running":
        yield run_tick(
            state._replace(main="Running", phase="Heating" if state.main == "Idle" else state.phase)
        )
    elif state.phase == "Sterile":
        yield run_tick(Autoclave("Idle", state.phase), 10)
    if state.leaking:
        yield run_tick(state._replace(leaking=False), -1)


def to_variables(state):
    running = state.main == "Running"
    state = {
        "interrupted": state.interrupted,
        "Cycle.main": state.main,
        "Cycle.programme": state.phase if running else None,
        "Cycle.programme.history": state.phase,
        "Cycle.seal": ("Leaking" if state.leaking else "Tight") if running else None,
        **{f"after{phase}.elapsed": state.waited * (state.phase == phase) for phase in PHASES},
    }
    return {f"autoclave.{name}": value for name, value in state.items()}


def test_values_match_the_flattened_machine(models):
    values = compute_optimal_values(Autoclave(), list_choices, 0.95)
    solution = umlrl.solve(models / "autoclave" / "autoclave.xmi")
    assert solution.n_states == len(values)
    actual = [solution.value(to_variables(state)) for state in values]
    assert actual == pytest.approx(list(values.values()), abs=1e-5)
