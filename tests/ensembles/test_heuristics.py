"""The heuristics against brute force, in CPython and from compiled code."""

import random
import sys
from itertools import product

import pytest

import umlrl
from umlrl.api import load_plant
from umlrl.runtime.core.support import heuristics

PEOPLE, TEAMS = [f"p{n}" for n in range(5)], ["t0", "t1", "t2"]
SOIL = "\n".join(
    [f"!new Person('{name}')" for name in PEOPLE]
    + [f"!new Team('{name}')\n!{name}.number := {n}" for n, name in enumerate(TEAMS, 1)]
)
MODEL = """
@Task(until="horizon") model Teams
class Person attributes
  @Parameter() a : Real init: 0; @Parameter() b : Real init: 0; @Parameter() c : Real init: 0
operations worth(t : Team) : Real = Sequence{a, b, c}->at(t.number) end
@Ensemble(priority="urgency") class Team attributes number : Integer;
  @Parameter() urgency : Integer init: 0;
  @Parameter() least : Integer init: 0; @Parameter() most : Integer init: 9
operations @Reward() size() : Integer = members->size() end
association Joins between Team[0..1] role team @Role(%s) Person[*] role members end
"""
ASSIGNMENT_ROLE = """where="member.worth(self) > -3", utility="member.worth(self)", min="least",
    max="most", heuristic="%s" """


def form_teams(plant, values, kernel_state=None):
    kernel_state = kernel_state or plant.create_state()
    kernel_state.write_values(plant.metadata.parameters, values)
    plant.steps.run_tick(kernel_state)
    state = kernel_state.read_values(plant.metadata.variables)
    return [name for name in TEAMS if state[f"{name}.formed"]], [state[f"{p}.team"] for p in PEOPLE]


def sample_parameters(rng):
    values = {f"{name}.{key}": rng.uniform(-6, 4) for name in PEOPLE for key in "abc"}
    for name in TEAMS:
        values |= {f"{name}.urgency": rng.randrange(3), f"{name}.least": rng.randrange(3)}
        values[f"{name}.most"] = rng.choice([0, 1, 2, 3, 9])
    return values


def score_assignment(values, teams, choice, is_even):
    """Return the member count, evenness and utility of `choice`, or None if it is infeasible."""
    utilities = [
        values[f"{p}.{'abc'[TEAMS.index(t)]}"] for p, t in zip(PEOPLE, choice, strict=True) if t
    ]
    sizes = [choice.count(name) for name in teams]
    bounds = [(values[f"{name}.least"], values[f"{name}.most"]) for name in teams]
    if min(utilities, default=0) <= -3 or any(
        not low <= n <= high for n, (low, high) in zip(sizes, bounds, strict=True)
    ):
        return None
    evenness = -sum(n * n for n in sizes) * is_even
    return len(utilities), evenness, round(sum(utilities), 9)


def find_best_score(values, teams, is_even):
    choices = product([None, *teams], repeat=len(PEOPLE))
    return max(
        filter(None, (score_assignment(values, teams, choice, is_even) for choice in choices)),
        default=None,
    )


@pytest.mark.parametrize("heuristic", ["exclusive", "partition"])
@pytest.mark.parametrize("max_matching_size", [0, heuristics.MAX_MATCHING_SIZE])
def test_assignment_matches_brute_force_optimum(
    model_file, monkeypatch, heuristic, max_matching_size
):
    monkeypatch.setattr(heuristics, "MAX_MATCHING_SIZE", max_matching_size)
    heuristics._form_groups.cache_clear()
    plant = load_plant(model_file(MODEL % (ASSIGNMENT_ROLE % heuristic), SOIL))
    rng, kernel_state = random.Random(max_matching_size), plant.create_state()
    for _ in range(40):
        values, teams = sample_parameters(rng), []
        for name in sorted(TEAMS, key=lambda name: -values[f"{name}.urgency"]):
            teams += [name] * bool(find_best_score(values, [*teams, name], False))
        actual, choice = form_teams(plant, values, kernel_state)
        assert actual == sorted(teams)
        is_even = heuristic == "partition"
        assert score_assignment(values, teams, choice, is_even) == find_best_score(
            values, teams, is_even
        )


def test_partition_is_even_when_all_prefer_one_team(model_file):
    plant = load_plant(model_file(MODEL % (ASSIGNMENT_ROLE % "partition"), SOIL))
    _, choice = form_teams(plant, {f"{name}.a": 9.0 for name in PEOPLE})
    assert sorted(map(choice.count, TEAMS)) == [1, 2, 2]


@pytest.fixture
def clusters(model_file):
    role = 'heuristic="cluster", position="member.a, member.b", min="least"'
    return load_plant(model_file(MODEL % role, SOIL))


@pytest.mark.parametrize(
    ("points", "overrides", "choice"),
    [
        ([(0, 0), (9, 9), (0, 1), (9, 8), (9, 7)], {}, "t1 t0 t1 t0 t0"),
        ([(0, 0), (9, 9), (0, 1), (9, 8), (-9, 9)], {}, "t0 t1 t0 t1 t2"),
        ([(0, 0), (9, 9), (0, 1), (9, 8), (-9, 9)], {"t2.least": 2}, "t0 t1 t0 t1 None"),
        ([(1, 1)] * 5, {"t2.urgency": 1}, "t2 t2 t2 t2 t2"),
    ],
)
def test_clustering_determines_number_of_groups(clusters, points, overrides, choice):
    values = {
        f"{name}.{key}": value
        for name, point in zip(PEOPLE, points, strict=True)
        for key, value in zip("ab", point, strict=True)
    }
    teams, actual = form_teams(clusters, values | overrides)
    assert " ".join(map(str, actual)) == choice
    assert teams == sorted(set(filter(None, actual)))


def test_heuristic_results_and_errors_agree_between_cpython_and_kernel(model_file, monkeypatch):
    path, values = (
        model_file(MODEL % (ASSIGNMENT_ROLE % "exclusive"), SOIL),
        sample_parameters(random.Random(2)),
    )
    envs = [
        umlrl.make(path, parameters=values, compiled=is_compiled) for is_compiled in (False, True)
    ]
    for env in envs:
        env.reset()
        assert env.step(0)[1] > 0
    assert envs[0].state == envs[1].state

    heuristics._form_groups.cache_clear()
    monkeypatch.setitem(sys.modules, "sklearn", None)
    for env in envs:
        with pytest.raises(umlrl.ModelError, match="needs the `ensembles` extra"):
            env.step(0)

    def raise_interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(heuristics, "_form_groups", raise_interrupt)
    with pytest.raises(KeyboardInterrupt):
        envs[1].step(0)
    monkeypatch.undo()
    envs[1].step(0)
    assert envs[0].state.keys() == envs[1].state.keys() and any(envs[1].state.values())
