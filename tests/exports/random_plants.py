"""Random small models, each as USE text and as a transition function that uses no umlrl.

Numbers are `@Parameter`s, so that one compiled model gives many plants.
"""

import operator
import random
from collections import defaultdict
from dataclasses import dataclass

MAXIMA = {"x": 3, "y": 3, "z": 2}
HORIZON = 12
_COMPARISONS = {"<=": operator.le, ">=": operator.ge, "<>": operator.ne}


@dataclass
class Condition:
    variable: str
    comparison: str
    parameter: str

    def __str__(self):
        return f"{self.variable} {self.comparison} {self.parameter}"

    def is_satisfied(self, state, parameters):
        compare = _COMPARISONS[self.comparison]
        return compare(state[f"p.{self.variable}"], parameters[f"p.{self.parameter}"])


@dataclass
class Operation:
    """Adds a step to a variable. If its draw comes true, it also sets `side_effect` to 1."""

    name: str
    is_event: bool
    guard: Condition
    variable: str
    side_effect: str | None

    def __str__(self):
        name = self.name
        marks = f'@Event(probability="{name}Chance")' * self.is_event
        marks += f' @Reward(value="{name}Reward")'
        body = f"self.{self.variable} := self.{self.variable} + self.{name}Step"
        if self.side_effect:
            marks += f' @Draw(hit="bernoulli({name}Risk)")'
            body += f"; if hit then self.{self.side_effect} := 1 end"
        arguments = "hit : Boolean" if self.side_effect else ""
        return f"{marks} {name}({arguments}) begin {body} end pre: {self.guard}"

    def list_outcomes(self, state, parameters):
        """Return pairs of a probability and the state after the operation."""
        key = f"p.{self.variable}"
        value = state[key] + parameters[f"p.{self.name}Step"]
        after = state | {key: min(max(value, 0), MAXIMA[self.variable])}
        if not self.side_effect:
            return [(1.0, after)]
        risk = parameters[f"p.{self.name}Risk"]
        return [(1 - risk, after), (risk, after | {f"p.{self.side_effect}": 1})]


class RandomPlant:
    """The seed's three low bits select `until`, `idle` and soft goals; the rest is random."""

    def __init__(self, seed):
        rng = self._rng = random.Random(seed)
        self.until, self.is_idle = ("safe", "horizon")[seed & 1], not seed & 2
        self.start = rng.choice(["instance", "triggered"])
        self._parameter_values = {}
        self.actions = [self._draw_operation(f"act{i}", is_event=False) for i in range(5)]
        self.events = [self._draw_operation(f"event{i}", is_event=True) for i in range(2)]
        self.actions[0].variable, self.actions[1].variable = "x", "y"
        self.actions[2].variable, self.actions[3].side_effect = "z", "burst"
        self._parameter_values["act0Step"] = [1, 2]
        goal_marks = ["@Goal()"] * 2
        if seed & 4:
            goal_marks = ['@Goal(weight="2")', rng.choice(['@Goal(weight="1")', "@Goal()"])]
        # The instance has x = 0, so it is triggered.
        self.invariants = [
            (goal_marks[0], Condition("x", ">=", self._add_parameter("goal0", [1, 2, 3]))),
            (goal_marks[1], self._draw_condition("goal1", "y")),
            ("", self._draw_condition("limit", rng.choice("yz"))),
        ]
        self._add_parameter("income", [0, 1, 4])

    def draw_parameters(self):
        return {
            f"p.{name}": self._rng.choice(values) for name, values in self._parameter_values.items()
        }

    def write_model(self, is_reordered=False):
        """Return the model. Events keep their order, which has a meaning."""
        attributes = [
            f'@Range(min="0", max="{maximum}", edge="clip") {name} : Integer init: 0'
            for name, maximum in (MAXIMA | {"burst": 1}).items()
        ]
        for name, (value, *_) in self._parameter_values.items():
            type_name = "Real" if type(value) is float else "Integer"
            attributes.append(f"@Parameter() {name} : {type_name} init: {value}")
        operations = [
            *map(str, self.actions),
            "@Failure() failed() : Boolean = burst = 1;",
            "@Reward() revenue() : Integer = income * (y + z);",
        ]
        invariants = [
            f"{mark} inv Inv{index}: {condition}"
            for index, (mark, condition) in enumerate(self.invariants)
        ]
        if is_reordered:
            for declarations in (attributes, operations, invariants):
                declarations.reverse()
        task = (
            f'@Task(until="{self.until}", idle="{str(self.is_idle).lower()}", '
            f'start="{self.start}", horizon="{HORIZON}", discount="0.9", failure="-40")'
        )
        sections = ["model Plant class P attributes", *attributes, "operations", *operations]
        return "\n".join(
            [task, *sections, *map(str, self.events), "end constraints context P", *invariants]
        )

    def is_safe(self, state, parameters):
        return all(condition.is_satisfied(state, parameters) for _, condition in self.invariants)

    def list_successors(self, state, action_name, parameters):
        """Return the probability of each state, as sorted items, after an action and the events."""
        action = next((a for a in self.actions if f"p.{a.name}()" == action_name), None)
        assert action.guard.is_satisfied(state, parameters) if action else action_name == "noAction"
        outcomes = action.list_outcomes(state, parameters) if action else [(1.0, state)]
        for event in self.events:
            earlier, outcomes = outcomes, []
            for probability, before in earlier:
                rate = parameters[f"p.{event.name}Chance"] * event.guard.is_satisfied(
                    before, parameters
                )
                outcomes.append((probability * (1 - rate), before))
                for weight, after in event.list_outcomes(before, parameters):
                    outcomes.append((probability * rate * weight, after))
        successors = defaultdict(float)
        for probability, after in outcomes:
            if probability:
                successors[freeze_state(after)] += probability
        return successors

    def _add_parameter(self, name, values):
        self._parameter_values[name] = values
        return name

    def _draw_condition(self, name, variable):
        comparison = self._rng.choice(list(_COMPARISONS))
        # Most conditions hold in most states, so that many states are reachable.
        maximum = MAXIMA[variable]
        bounds = {"<=": [maximum - 1, maximum], ">=": [0, 0, 1], "<>": [1, maximum, -1]}[comparison]
        return Condition(variable, comparison, self._add_parameter(f"{name}Bound", bounds))

    def _draw_operation(self, name, is_event):
        rng = self._rng
        self._add_parameter(f"{name}Step", [-1, 1, -1, 1, 2])
        # Few distinct values, so that actions often tie.
        self._add_parameter(f"{name}Reward", [0, 0, -1, -3, 1])
        self._add_parameter(f"{name}Risk", [0.0, 0.02, 0.3, 0.9])
        self._add_parameter(f"{name}Chance", [0.0, 0.1, 0.5, 1.0])
        guard = self._draw_condition(name, rng.choice("xyz"))
        side_effect = rng.choice([None, None, "z", "burst"])
        return Operation(name, is_event, guard, rng.choice("xyz"), side_effect)


def freeze_state(state):
    return tuple(sorted(state.items()))
