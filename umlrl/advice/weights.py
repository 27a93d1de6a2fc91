"""Computes the advisors' fused support for each state-action pair.

A large model requests a few pairs at a time, so all rules are evaluated together, as arrays.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np

from umlrl.advice.binding import AdviceRule
from umlrl.advice.opinions import Opinion, OpinionFusion, discount_by_distance
from umlrl.advice.probes import Probes
from umlrl.ir.diagnostics import Diagnostic, InvalidModel
from umlrl.runtime.agents.transition_batches import TransitionBatch
from umlrl.runtime.core.plant import Plant
from umlrl.runtime.core.state import format_state
from umlrl.runtime.storage.arrays import BoolArray, FloatArray, IntArray
from umlrl.runtime.storage.errors import ModelError

DEFAULT_UNCERTAINTY = 0.5
"""The uncertainty of advice that states none and has no distance."""

MAX_PAIRS = 1 << 22
"""The number of pairs of a rule and a transition that are evaluated at once."""


@dataclass(frozen=True)
class _MergedTransitions:
    """The transitions of `batch`, merged where the probes cannot distinguish them."""

    batch: TransitionBatch
    probe_values: FloatArray
    representatives: IntArray
    """For each merged transition, the index of one of its transitions in `batch`."""
    probabilities: FloatArray
    sources: IntArray
    targets: IntArray
    """Like `sources`, rows of `probe_values`."""

    @classmethod
    def from_batch(
        cls, batch: TransitionBatch, probe_values: FloatArray, classes: IntArray
    ) -> _MergedTransitions:
        sources, targets = classes[batch.source_rows], classes[batch.target_rows]
        class_count = len(probe_values)
        keys = (batch.choices.astype(np.int64) * class_count + sources) * class_count + targets
        _, first, inverse = np.unique(keys, return_index=True, return_inverse=True)
        probabilities = np.bincount(inverse, batch.probabilities).astype(float)
        return cls(batch, probe_values, first, probabilities, sources[first], targets[first])


class Advice:
    """The compiled advice of one or more advisors on one model."""

    def __init__(
        self,
        rules: Sequence[AdviceRule],
        probes: Probes,
        action_count: int,
        uncertainty: float | None,
        warn: Callable[[Diagnostic], None],
    ) -> None:
        is_valid = isinstance(uncertainty, int | float) and 0 <= uncertainty <= 1
        if uncertainty is not None and not is_valid:
            raise ModelError(f"uncertainty can't be {uncertainty!r}: it is a number from 0 to 1.")
        self.rules, self._probes, self.warn = rules, probes, warn
        self._values = np.array([rule.line.value for rule in rules])
        uncertainties = np.array([_get_uncertainty(rule, uncertainty) for rule in rules])
        self._uncertainties, self._max_distances = uncertainties.T
        self._distance_probes = np.array([rule.distance or 0 for rule in rules])
        self._is_on_states = np.array([not rule.actions for rule in rules])
        self._tests = np.array(
            [(i, *test) for i, rule in enumerate(rules) for test in rule.required_values.items()]
        )
        """Rows of a rule's index, a probe's index, and the value that the rule requires."""
        action_sets = dict.fromkeys(rule.actions for rule in rules)
        set_indices = {actions: index for index, actions in enumerate(action_sets)}
        self._set_indices = np.array([set_indices[rule.actions] for rule in rules])
        self._is_in_set = np.zeros((len(action_sets), action_count), bool)
        for actions, index in set_indices.items():
            self._is_in_set[index, list(actions)] = True

    def __getstate__(self) -> dict[str, Any]:
        """Omit `warn`, which the receiving process sets."""
        return vars(self) | {"warn": print}

    def with_uncertainty(self, uncertainty: float | None) -> Advice:
        """Return the same advice with `uncertainty` for the lines that state none."""
        return Advice(self.rules, self._probes, self._is_in_set.shape[1], uncertainty, self.warn)

    def compute_support(self, plant: Plant, batch: TransitionBatch) -> FloatArray:
        """Return the support for each state-action pair of `batch`, from 0 to 1.

        Raises:
            InvalidModel: Two certain opinions conflict, or a distance is undefined or negative.
        """
        merged = _MergedTransitions.from_batch(
            batch, *self._probes.evaluate_states(plant, batch.states)
        )
        fusion, is_unused = OpinionFusion(batch.choice_count), np.ones(len(self.rules), bool)
        size = 1 + MAX_PAIRS // max(len(merged.representatives), len(merged.probe_values), 1)
        chunks = [range(len(self.rules))[i : i + size] for i in range(0, len(self.rules), size)]
        for chunk in chunks:
            rules, choices, opinions = self._compute_opinions(chunk, merged)
            fusion.add(choices, opinions)
            is_unused[rules] = False
        for choice in fusion.conflicts[:1]:
            self._raise_conflict(choice, chunks, merged)
        for index in np.flatnonzero(is_unused).tolist() if batch.is_complete else ():
            self.warn(_describe_unused(self.rules[index]))
        return fusion.support

    def _compute_opinions(
        self, chunk: range, merged: _MergedTransitions
    ) -> tuple[IntArray, IntArray, Opinion]:
        """Return the pairs of a rule in `chunk` and a choice, with their expected opinions."""
        batch, first = merged.batch, merged.representatives
        holds = self._test_conditions(chunk, merged.probe_values)
        is_advised = self._is_in_set[self._set_indices[chunk]][:, batch.actions[first]]
        enters = holds[:, merged.targets] & self._is_on_states[chunk, None]
        rules, transitions = np.nonzero(np.where(holds[:, merged.sources], is_advised, enters))
        rules += chunk.start
        uncertainties = self._compute_uncertainties(rules, transitions, merged)
        opinions = Opinion.from_value(self._values[rules], uncertainties)
        keys = rules * batch.choice_count + batch.choices[first[transitions]]
        pairs, inverse = np.unique(keys, return_inverse=True)
        belief, disbelief = (
            np.minimum(
                np.bincount(inverse, merged.probabilities[transitions] * mass).round(12), 1.0
            )
            for mass in (opinions.belief, opinions.disbelief)
        )
        rules, choices = np.divmod(pairs, max(batch.choice_count, 1))
        return rules, choices, Opinion(belief, disbelief)

    def _test_conditions(self, chunk: range, probe_values: FloatArray) -> BoolArray:
        """Return whether the condition of each rule in `chunk` holds in each class of states."""
        holds = np.ones((len(chunk), len(probe_values)), bool)
        tests = self._tests.reshape(-1, 3)
        rules, probes, values = tests[(chunk.start <= tests[:, 0]) & (tests[:, 0] < chunk.stop)].T
        failed, classes = np.nonzero(probe_values.T[probes.astype(int)] != values[:, None])
        holds[rules[failed].astype(int) - chunk.start, classes] = False
        return holds

    def _compute_uncertainties(
        self, rules: IntArray, transitions: IntArray, merged: _MergedTransitions
    ) -> FloatArray:
        uncertainties: FloatArray = self._uncertainties[rules]
        discounted = np.flatnonzero(self._max_distances[rules])
        rules, transitions = rules[discounted], transitions[discounted]
        is_on_states = self._is_on_states[rules]
        classes = np.where(is_on_states, merged.targets[transitions], merged.sources[transitions])
        distances = merged.probe_values[classes, self._distance_probes[rules]]
        for index in np.flatnonzero(~(distances >= 0.0))[:1]:
            distance, batch = self.rules[rules[index]].advisor.distance, merged.batch
            assert distance
            rows = batch.target_rows if is_on_states[index] else batch.source_rows
            slots = batch.states[rows[merged.representatives[transitions[index]]]]
            state = format_state(self._probes.load_state(slots))
            message = f"the distance is undefined or negative in the state {state}"
            raise InvalidModel.from_message(distance.location, message)
        uncertainties[discounted] = discount_by_distance(
            distances, self._max_distances[rules], uncertainties[discounted]
        )
        return uncertainties

    def _raise_conflict(
        self, choice: int, chunks: list[range], merged: _MergedTransitions
    ) -> NoReturn:
        in_favor, against = [], []
        for chunk in chunks:
            rules, choices, opinions = self._compute_opinions(chunk, merged)
            in_favor += rules[(choices == choice) & (opinions.belief == 1.0)].tolist()
            against += rules[(choices == choice) & (opinions.disbelief == 1.0)].tolist()
        earlier, later = (self.rules[index] for index in sorted([in_favor[0], against[0]]))
        batch = merged.batch
        transition = (batch.choices == choice).argmax()
        state = self._probes.load_state(batch.states[batch.source_rows[transition]])
        action = state.metadata.actions[batch.actions[transition]]
        raise InvalidModel.from_message(
            later.line.subject.location,
            f"this is in total conflict with {earlier.line.subject.location}",
            f"Both are certain, and opposed, on {action} in the state {format_state(state)}.\n"
            "Give one of them an uncertainty above 0.",
        )


def _get_uncertainty(rule: AdviceRule, override: float | None) -> tuple[float, float]:
    """Return the uncertainty of `rule`, and the distance at which it applies in full, or 0."""
    advisor = rule.advisor
    if rule.line.uncertainty is not None:
        return rule.line.uncertainty, 0.0
    uncertainty = advisor.uncertainty if override is None else override
    if rule.distance is None:
        return DEFAULT_UNCERTAINTY if uncertainty is None else uncertainty, 0.0
    assert advisor.farthest
    max_distance = advisor.farthest * (advisor.threshold or 1.0)
    return 1.0 if uncertainty is None else uncertainty, max_distance


def _describe_unused(rule: AdviceRule) -> Diagnostic:
    cause = "the action is never valid there" if rule.actions else "no step enters such a state"
    return Diagnostic("warning", f"this advice never applies: {cause}", rule.line.subject.location)
