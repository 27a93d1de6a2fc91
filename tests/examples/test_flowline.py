"""models/flowline against a value iteration on the same line, written out by hand."""

import runpy
from collections import Counter
from functools import cache
from typing import NamedTuple

import pytest
from examples.exact import compute_optimal_values

import umlrl

SPEEDS = (0.9, 0.7, 0.8)


class Line(NamedTuple):
    status: tuple = ("working",) * 3
    worn: tuple = (False,) * 3
    waited: tuple = (0,) * 3
    levels: tuple = (0, 0)
    job: int | None = None

    def with_station(self, i, **changes):
        rows = {name: getattr(self, name) for name in changes}
        return self._replace(**{n: (*r[:i], changes[n], *r[i + 1 :]) for n, r in rows.items()})


def finish_set_up(line, i):
    if line.status[i] == "settingUp":
        done = line.waited[i] == 2
        yield (
            1,
            line.with_station(i, status="working", waited=0)
            if done
            else line.with_station(i, waited=line.waited[i] + 1),
            0,
        )


def produce_piece(line, i):
    if line.status[i] == "working" and (1, *line.levels)[i] > 0 and (*line.levels, 0)[i] < 2:
        levels = tuple(n + (b == i) - (b == i - 1) for b, n in enumerate(line.levels))
        yield SPEEDS[i] * 0.9, line._replace(levels=levels), i == 2
        yield SPEEDS[i] * 0.1, line._replace(levels=levels).with_station(i, worn=True), i == 2


def fail_station(line, i):
    if line.status[i] == "working":
        yield 0.15 if line.worn[i] else 0.01, line.with_station(i, status="broken"), 0


def repair_station(line, i):
    if line.job == i:
        yield 0.25, line.with_station(i, status="working", worn=False)._replace(job=None), 0


@cache
def run_tick(line):
    probabilities, expected_reward = {line: 1.0}, 0
    for event in (finish_set_up, produce_piece, fail_station, repair_station):
        for i in range(3):
            successors = Counter()
            for before, probability in probabilities.items():
                outcomes = list(event(before, i))
                for p, after, reward in [*outcomes, (1 - sum(o[0] for o in outcomes), before, 0)]:
                    successors[after] += probability * p
                    expected_reward += probability * p * reward
            probabilities = +successors
    return [(probability, after, expected_reward) for after, probability in probabilities.items()]


def list_choices(line):
    yield run_tick(line)
    for i, status in enumerate(line.status):
        if status == "working" and line.worn[i]:
            yield run_tick(line.with_station(i, status="settingUp", worn=False))
        if status == "broken" and line.job != i:
            yield run_tick(line._replace(job=i))


def to_variables(line):
    state = {"b1.level": line.levels[0], "b2.level": line.levels[1]}
    state["crew.job"] = None if line.job is None else f"s{line.job + 1}"
    for name, row in (
        ("Status", line.status),
        ("worn", line.worn),
        ("finishSetUp.elapsed", line.waited),
    ):
        state |= {f"s{n}.{name}": value for n, value in enumerate(row, 1)}
    return state


def test_values_match_the_hand_written_line(models):
    values = compute_optimal_values(Line(), list_choices, 0.95)
    solution = umlrl.solve(models / "flowline" / "flowline.use")
    assert solution.n_states == len(values)
    actual = [solution.value(to_variables(line)) for line in values]
    assert actual == pytest.approx(list(values.values()), abs=1e-5)


def test_the_script_writes_lines_of_any_length(models, tmp_path):
    directory = models / "flowline"
    commands = runpy.run_path(directory / "instance.py")["generate_commands"]
    assert list(commands(3)) == (directory / "flowline.soil").read_text().splitlines()
    (tmp_path / "long.soil").write_text("\n".join(commands(70)))
    env = umlrl.make(directory / "flowline.use", tmp_path / "long.soil")
    env.reset(seed=0)
    assert len(env.unwrapped.action_names) == 1 + 2 * 70
    assert len(env.unwrapped.state) == 3 * 70 + 69 + 1
