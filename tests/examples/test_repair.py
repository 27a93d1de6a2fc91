"""models/repair against a breadth-first search over the same edits."""

from itertools import count

import umlrl

SUPPLY = {"mains": "high", "control": "low"}
NEEDS = ("high", "high", "low")


def list_edits(breakers, wiring):
    """Breakers are a dict from a number to (rating, cabinet); each motor has a number or None."""
    for cabinet, supply in SUPPLY.items():
        if sum(location == cabinet for _, location in breakers.values()) < 2:
            if len(breakers) < 3:
                yield breakers | {min({0, 1, 2} - set(breakers)): (supply, cabinet)}, wiring
            for index, (rating, _) in breakers.items():
                yield breakers | {index: (rating, cabinet)}, wiring
    for index in breakers:
        rest = {other: item for other, item in breakers.items() if other != index}
        yield rest, tuple(None if item == index else item for item in wiring)
        for motor in range(3):
            yield breakers, (*wiring[:motor], index, *wiring[motor + 1 :])


def is_repaired(breakers, wiring):
    placed = all(rating == SUPPLY[cabinet] for rating, cabinet in breakers.values())
    fed = [breakers.get(item, [None])[0] for item in wiring]
    return placed and len(set(wiring)) == len(breakers) == 3 and tuple(fed) == NEEDS


def count_fewest_edits():
    frontier = [({0: ("high", "control"), 1: ("low", "mains"), 2: ("low", "control")}, (0, 0, 2))]
    for depth in count():
        if any(is_repaired(*item) for item in frontier):
            return depth
        frontier = [successor for item in frontier for successor in list_edits(*item)]


def test_solving_and_learning_find_the_fewest_edits(models):
    path = models / "repair" / "repair.use"
    env = umlrl.make(path, compiled=False)
    env.reset()
    assert umlrl.solve(path).value(env.state) == -count_fewest_edits() == -4
    policy = umlrl.train(path)
    terminated = [env.step(policy.action(env.state))[2] for _ in range(4)]
    assert terminated == [False, False, False, True]
