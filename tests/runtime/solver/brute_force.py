"""A reference for verification: classifies each position of a maze by evaluating every policy."""

import math

import numpy as np
from runtime.solver.mazes import POSITIONS


def is_small(maze):
    return math.prod(len(maze.steps[x]) or 1 for x in maze.reachable) <= 150


def compute_reach_probabilities(maze, policy, is_goal):
    """Return for each position the probability of a step that `is_goal` within the episode."""
    matrix, probabilities = np.zeros((len(POSITIONS),) * 2), np.zeros(len(POSITIONS))
    for x, action in policy.items():
        for (y, status), p in maze.steps[x][action].items():
            if is_goal(y, status):
                probabilities[x] += p
            elif not status:
                matrix[x, y] += p
    for _ in range(20):
        probabilities, matrix = probabilities + matrix @ probabilities, matrix @ matrix
    return probabilities


def compute_min_failure(maze):
    probabilities = [
        compute_reach_probabilities(maze, policy, lambda _, end: end == "failure")
        for policy in maze.generate_policies()
    ]
    return np.min(probabilities, axis=0)


def compute_max_recovery(maze):
    def is_recovery(x, status):
        return x in maze.safe and status != "failure"

    return np.max(
        [
            compute_reach_probabilities(maze, policy, is_recovery)
            for policy in maze.generate_policies()
        ],
        axis=0,
    )


def find_risky_pairs(maze):
    """Return the pairs of a position where failure is avoidable and an action that risks it."""
    failure, never_failing = compute_min_failure(maze), find_never_failing(maze)
    pairs = set()
    for x in maze.reachable:
        actions = {a: o for a, o in maze.steps[x].items() if maze.task.idle or a != "noAction"}
        in_episode = {
            action
            for action, outcomes in actions.items()
            if any(status == "failure" or (not status and failure[y] > 0) for y, status in outcomes)
        }
        eventually_risky = {
            action
            for action, outcomes in actions.items()
            if not is_confined_to(never_failing, outcomes)
        }
        if in_episode != actions.keys():
            pairs |= {(x, action) for action in in_episode}
        if eventually_risky != actions.keys() and maze.get_status(x) != "success":
            pairs |= {(x, action) for action in eventually_risky}
    return pairs


def is_confined_to(positions, outcomes):
    return all(y in positions and status != "failure" for y, status in outcomes)


def find_never_failing(maze):
    """Return the positions where a controller that waits in successes can rule out a failure."""
    statuses = {x: maze.get_status(x) for x in maze.reachable}
    never_failing = {x for x, status in statuses.items() if status != "failure"}
    for _ in POSITIONS:
        never_failing = {
            x
            for x in never_failing
            for action, outcomes in maze.steps[x].items()
            if (action == "noAction" or statuses[x] != "success")
            and is_confined_to(never_failing, outcomes)
        }
    return never_failing


def find_expected_findings(maze):
    """Return the positions for each kind of finding."""
    statuses = {x: maze.get_status(x) for x in maze.reachable}
    acting = {x for x, status in statuses.items() if not status or x in maze.starts}
    alive = {x for x in acting if statuses[x] != "failure" and maze.steps[x]}
    failure, recovery = compute_min_failure(maze), compute_max_recovery(maze)
    never_failing = find_never_failing(maze)
    successors = {x: set().union(*maze.steps[x].values()) for x in maze.reachable}
    return {
        "unrecoverable": {x for x in acting - maze.safe if recovery[x] == 0},
        "uncertain": {x for x in acting - maze.safe if 0 < recovery[x] < 1 - 1e-9},
        "doomed": {x for x in alive if failure[x] > 1 - 1e-9},
        "unavoidable": {x for x in alive if 0 < failure[x] < 1 - 1e-9},
        "dead_end": {
            x for x in successors if statuses[x] != "success" and successors[x] <= {(x, "")}
        },
        "fails_after_success": {x for x in successors if statuses[x] == "success"} - never_failing,
        "risky": {x for x, _ in find_risky_pairs(maze)} & acting,
    }


def compute_episode_probabilities(maze, policy, horizon=12):
    """Return the probabilities of success, failure and truncation, and the mean step count."""
    matrix, _, terminations = maze.build_markov_chain(policy)
    start = np.isin(POSITIONS, maze.starts) / len(maze.starts)
    visits = 0 * start + sum(start @ np.linalg.matrix_power(matrix, n) for n in range(horizon))
    has_action = np.isin(POSITIONS, list(policy))
    success, failure = (
        visits @ terminations["success"],
        visits @ terminations["failure"] + start[~has_action].sum(),
    )
    return success, failure, 1 - success - failure, visits[has_action].sum()
