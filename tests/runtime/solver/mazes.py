"""Random MDPs, each both as parameters of one model and as a reference in plain Python.

A walker has three moves in each of seven positions, and two gusts may then displace it. Each move
and gust is an entry of a parameter table, so that one compiled model serves for any number of MDPs.
"""

import itertools
import random
from collections import defaultdict
from dataclasses import dataclass

import numpy as np

POSITIONS, MOVES, GUSTS = range(7), range(3), (3, 4)
STEP_REWARD, SUCCESS_REWARD, FAILURE_REWARD, UNSAFE_REWARD = -1.0, 10.0, -7.0, -3.0

MODEL = """
@Task({task}, horizon="12", failure="-7", unsafe="-3", step="-1")
model Maze

class Entry
attributes
  position : Integer
  move : Integer
  @Parameter() enabled : Boolean init: false;
  @Parameter() near : Integer init: 0;
  @Parameter() far : Integer init: 0;
  @Parameter() probability : Real init: 0.0;
  @Parameter() reward : Real init: 0.0;
  @Parameter() safe : Boolean init: false;
  @Parameter() fatal : Boolean init: false;
end

class Walker
attributes
  @Range(min="0", max="6", edge="fail")
  x : Integer init: 0;
operations
  @Choose(m="Sequence{{0..2}}")
  @Draw(slips="bernoulli(self.entry(m).probability)")
  @Reward(value="self.entry(m).reward")
  go(m : Integer, slips : Boolean)

  @Event(probability="self.entry(3).probability") @Reward(value="self.entry(3).reward")
  gust()

  @Event(probability="self.entry(4).probability") @Reward(value="self.entry(4).reward")
  squall()

  @Failure()
  lost() : Boolean = entry(0).fatal;

  entry(m : Integer) : Entry = Entry.allInstances()->any(e | e.position = x and e.move = m);
end

constraints
context Walker::go(m : Integer, slips : Boolean)
  pre: entry(m).enabled
  post: x = if slips then entry@pre(m).far else entry@pre(m).near endif
context Walker::gust()
  pre: entry(3).enabled
  post: x = entry@pre(3).far
context Walker::squall()
  pre: entry(4).enabled
  post: x = entry@pre(4).far
context Walker
  @Goal() inv Fine: entry(0).safe
"""


@dataclass(frozen=True)
class MazeTask:
    start: str = "instance"
    until: str = "safe"
    idle: bool = True
    discount: float | None = 0.9
    objective: str | None = None

    def write_model(self, directory):
        keys = {key: value for key, value in vars(self).items() if value is not None}
        marks = ", ".join(f'{key}="{str(value).lower()}"' for key, value in keys.items())
        entries = [
            f"!new Entry('e{x}{m}')\n!e{x}{m}.position := {x}\n!e{x}{m}.move := {m}\n"
            for x in POSITIONS
            for m in (*MOVES, *GUSTS)
        ]
        (directory / "maze.soil").write_text("".join(["!new Walker('w')\n", *entries]))
        (directory / "maze.use").write_text(MODEL.format(task=marks))
        return directory / "maze.use"


class Maze:
    """One random MDP.

    `steps[x][action]` maps (next position, termination status) to a probability, and
    `rewards[x][action]` is the expected reward.
    """

    def __init__(self, task, seed):
        self.task, self.seed, rng = task, seed, random.Random(seed)
        gust_density, zero_reward_share = rng.choice((0, 0.2, 0.5)), rng.random()
        move_density = rng.choice((0.4, 0.6, 0.9))
        targets = [*POSITIONS, *POSITIONS, *POSITIONS, len(POSITIONS)]
        self.table = {
            (x, m): {
                "enabled": rng.random() < (move_density if m in MOVES else gust_density),
                "near": rng.choice(targets),
                "far": rng.choice(targets),
                "probability": rng.choice((0.0, 0.25, 0.5, 1.0) if m in GUSTS else (0.0, 0.0, 0.3)),
                "reward": -STEP_REWARD * (m in MOVES)
                if rng.random() < zero_reward_share
                else rng.randint(-9, 2) / 1.7,
                "safe": rng.random() < 0.25,
                "fatal": rng.random() < 0.12,
            }
            for x in POSITIONS
            for m in (*MOVES, *GUSTS)
        }
        self.parameters = {
            f"e{x}{m}.{key}": value
            for (x, m), entry in self.table.items()
            for key, value in entry.items()
        }
        self.safe = {x for x in POSITIONS if self.table[x, 0]["safe"]}
        self.steps, self.rewards = {x: {} for x in POSITIONS}, {x: {} for x in POSITIONS}
        for x in POSITIONS:
            for action, outcomes in self._list_actions(x).items():
                self._add_step(x, action, outcomes)
        self.origins = {0} | (set(POSITIONS) - self.safe if task.start == "random" else set())
        self.reachable = sorted(self.compute_distances())
        triggered = [x for x in self.reachable if x not in self.safe]
        self.starts = [0] if task.start == "instance" else triggered

    def add_waiting(self):
        """Let the walker wait after a success, as a controller does even with no idle action."""
        if not self.task.idle:
            for x in POSITIONS:
                if self.get_status(x) == "success":
                    self._add_step(x, "noAction", [(1.0, x, 0.0)])
            self.reachable = sorted(self.compute_distances())

    def _list_actions(self, x):
        """Return the (probability, position, reward) outcomes of each valid action."""
        actions = {"noAction": [(1.0, x, 0.0)]} if self.task.idle else {}
        for m in MOVES:
            if (entry := self.table[x, m])["enabled"]:
                p, reward = entry["probability"], entry["reward"]
                actions[f"w.go({m})"] = (1 - p, entry["near"], reward), (p, entry["far"], reward)
        return actions

    def _add_step(self, x, action, action_outcomes):
        last = POSITIONS[-1]
        outcomes = [(p, min(y, last), r, y > last) for p, y, r in action_outcomes]
        for gust in GUSTS:
            previous, outcomes = outcomes, []
            for p, y, r, is_outside in previous:
                entry = self.table[y, gust]
                q, z = entry["probability"] * entry["enabled"], entry["far"]
                outcomes += [(p * (1 - q), y, r, is_outside)]
                outcomes += [(p * q, min(z, last), r + entry["reward"], is_outside or z > last)]
        self.steps[x][action], self.rewards[x][action] = defaultdict(float), 0.0
        for p, y, r, is_outside in outcomes:
            if p > 0:
                status, reward = self._evaluate_step(y, is_outside)
                self.steps[x][action][y, status] += p
                self.rewards[x][action] += p * (r + reward)

    def _evaluate_step(self, x, is_outside):
        if is_outside or self.table[x, 0]["fatal"]:
            return "failure", FAILURE_REWARD
        if self.task.until == "safe" and x in self.safe:
            return "success", SUCCESS_REWARD
        if not self._list_actions(x):
            return "failure", FAILURE_REWARD
        is_penalized = self.task.until == "horizon" and x not in self.safe
        return "", STEP_REWARD + UNSAFE_REWARD * is_penalized

    def get_status(self, x):
        """Return the termination status of a step that ends at `x` without leaving the range."""
        return self._evaluate_step(x, is_outside=False)[0]

    def compute_distances(self, past_failures=True):
        """Return the fewest steps to each position, continuing past the ends of episodes."""
        distances = dict.fromkeys(self.origins, 0)
        queue = list(distances)
        for x in queue:
            for y, status in itertools.chain(*self.steps[x].values()):
                is_fatal = self.get_status(y) == "failure"
                # A step that fails by leaving the range does not reach the last position.
                if y not in distances and (past_failures or status != "failure" or is_fatal):
                    distances[y] = distances[x] + 1
                    queue += [y] * (past_failures or not is_fatal)
        return distances

    def generate_policies(self):
        """Yield every policy: an action for each reachable position that has one."""
        positions = [x for x in self.reachable if self.steps[x]]
        for actions in itertools.product(*(self.steps[x] for x in positions)):
            yield dict(zip(positions, actions, strict=True))

    def build_markov_chain(self, policy):
        """Return the transition matrix of `policy`, its rewards, and its termination vectors."""
        matrix, rewards = np.zeros((len(POSITIONS),) * 2), np.zeros(len(POSITIONS))
        terminations = {"success": rewards.copy(), "failure": rewards.copy()}
        for x, action in policy.items():
            rewards[x] = self.rewards[x][action]
            for (y, status), p in self.steps[x][action].items():
                (terminations[status] if status else matrix[x])[x if status else y] += p
        return matrix, rewards, terminations

    def evaluate_policy(self, policy):
        """Return the values of `policy`. With discount=1, sum the rewards of 2**30 steps."""
        matrix, rewards, _ = self.build_markov_chain(policy)
        if self.task.discount < 1:
            return np.linalg.solve(np.eye(len(POSITIONS)) - self.task.discount * matrix, rewards)
        rewards[np.abs(rewards) < 1e-12] = 0.0
        sums = np.stack([rewards, np.abs(rewards)], axis=1)
        for _ in range(30):
            sums, matrix = sums + matrix @ sums, matrix @ matrix
        infinities = np.where(sums[:, 0] > 1e4, np.inf, -np.inf)
        return np.where(sums[:, 1] > 1e4, infinities, sums[:, 0])

    def compute_optimal_values(self):
        """Run value iteration or, with discount=1, evaluate every policy."""
        if self.task.discount == 1:
            return np.max(list(map(self.evaluate_policy, self.generate_policies())), axis=0)
        values = np.zeros(len(POSITIONS))
        for _ in range(250):
            values = np.array(
                [max(self.compute_q_values(x, values), default=0.0) for x in POSITIONS]
            )
        return values

    def compute_q_values(self, x, values):
        for action, outcomes in self.steps[x].items():
            future = sum(p * values[y] for (y, status), p in outcomes.items() if not status)
            yield self.rewards[x][action] + self.task.discount * future


TASKS = (
    MazeTask("triggered"),
    MazeTask("random", "horizon", idle=False),
    MazeTask("instance", idle=False, discount=1.0),
)
