"""Search for a short decision list: ordered rules, of which the first match is correct.

A set of states is a bit vector. Finding the shortest list is NP-hard, so the search has a budget.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from umlrl.runtime.storage.arrays import BoolArray, FloatArray, IntArray
from umlrl.runtime.storage.errors import ModelError

type BitSets = NDArray[np.uint64]
"""Sets of states, each a bit vector along the last axis."""

MAX_RULES = 1000
MAX_WORD_OPERATIONS = 6_000_000_000
SHORTENING_BUDGET = 700_000_000
"""The word operations to spend on shorter lists. It is a count, so all machines find the same."""
MAX_ROUNDS_PER_RULE = 15

RULE_COST = 10
"""The reading cost of a rule apart from its conditions. A plain condition costs 1."""
BEAM_WIDTH = 4
_CALL_OVERHEAD = 20_000
"""The cost of one round of NumPy calls, in word operations."""


@dataclass(frozen=True)
class DecisionClause:
    """A rule: the indices of the conditions of its conjunction, and the index of its answer."""

    conditions: tuple[int, ...]
    answer: int


class TooManyRulesError(ModelError):
    """The search found no list within MAX_RULES and its budget."""

    def __init__(self) -> None:
        super().__init__(
            f"No list of up to {MAX_RULES:,} rules was found for this policy in the time allowed. "
            "Export a smaller instance to read, or this one --to python, c or st."
        )


def pack_bits(flags: BoolArray) -> BitSets:
    """Pack the last axis of `flags` into 64-bit words."""
    octets = np.packbits(flags, axis=-1, bitorder="little")
    padding = [(0, 0)] * (octets.ndim - 1) + [(0, -octets.shape[-1] % 8)]
    return np.ascontiguousarray(np.pad(octets, padding)).view(np.uint64)


def count_bits(sets: BitSets) -> IntArray:
    """Return the number of states in each of the bit vectors `sets`."""
    return np.bitwise_count(sets).sum(axis=-1, dtype=np.int64)


class DecisionListSearch:
    """A randomized local search for a short decision list."""

    def __init__(
        self, condition_states: BitSets, costs: FloatArray, correct_states: BitSets
    ) -> None:
        """Take the states in which each condition holds, and each condition's reading cost.

        `correct_states` has the states in which each answer is correct. The conditions must
        distinguish any two states that differ in their correct answers.
        """
        self.condition_states, self.correct_states = condition_states, correct_states
        self.costs = costs
        self.all_states: BitSets = np.bitwise_or.reduce(self.correct_states)
        self.operation_count = 0
        self._random = np.random.RandomState(0)  # Its stream is the same in every NumPy.

    def generate_lists(self) -> Iterator[list[DecisionClause]]:
        """Yield a list, and then shorter ones that are found by replacing a few rules at a time."""
        if not (best := self._find_list([], MAX_RULES, is_randomized=False)):
            raise TooManyRulesError
        yield (last_yielded := best)
        for _ in range(MAX_ROUNDS_PER_RULE * len(best)):
            if self.operation_count > SHORTENING_BUDGET or len(best) < 2:
                break
            retained = list(best)
            for _ in range(self._random.randint(1, 4)):
                if len(retained) > 1:
                    del retained[self._random.randint(len(retained))]
            candidate = self._find_list(retained, len(best) + 3, is_randomized=True)
            if candidate and self._compute_cost(candidate) <= self._compute_cost(best):
                best = candidate
                if len(best) < len(last_yielded):
                    yield (last_yielded := best)
        if best is not last_yielded:
            yield best

    def compute_answers(self, clauses: list[DecisionClause], state_count: int) -> IntArray:
        """Return the answer of the list `clauses` in each state."""
        answers = np.empty(state_count, int)
        for clause, states in zip(clauses, self.find_decided_states(clauses), strict=True):
            flags = np.unpackbits(states.view(np.uint8), count=state_count, bitorder="little")
            answers[flags.view(bool)] = clause.answer
        return answers

    def find_decided_states(self, clauses: list[DecisionClause]) -> BitSets:
        """Return the states in which each of `clauses` is the first match."""
        matching = np.array([self._match_states(clause.conditions) for clause in clauses])
        matching[1:] &= ~np.bitwise_or.accumulate(matching)[:-1]
        return matching

    def _compute_cost(self, clauses: list[DecisionClause]) -> float:
        return float(sum(RULE_COST + self.costs[list(rule.conditions)].sum() for rule in clauses))

    def _match_states(self, conditions: tuple[int, ...]) -> BitSets:
        matching: BitSets = np.bitwise_and.reduce(self.condition_states[list(conditions)])
        return matching & self.all_states

    def _find_list(
        self, reusable: list[DecisionClause], max_rules: int, is_randomized: bool
    ) -> list[DecisionClause] | None:
        """Decide all states, by each `reusable` rule as soon as it is correct, or by new rules."""
        clauses: list[DecisionClause] = []
        undecided, no_sets = self.all_states, self.condition_states[:0]
        matching = np.array([self._match_states(rule.conditions) for rule in reusable] or no_sets)
        wrong = matching & ~self.correct_states[[rule.answer for rule in reusable]]
        while undecided.any():
            if len(clauses) == max_rules or self.operation_count > MAX_WORD_OPERATIONS:
                return None
            self.operation_count += matching.size + _CALL_OVERHEAD // 4
            is_usable = ~(wrong & undecided).any(axis=1) & (matching & undecided).any(axis=1)
            if is_usable.any():
                clauses.append(reusable[is_usable.argmax()])
            else:
                clauses.append(self._find_clause(undecided, wrong, is_randomized))
            undecided = undecided & ~self._match_states(clauses[-1].conditions)
        return self._simplify_list(clauses)

    def _find_clause(
        self, undecided: BitSets, wrong: BitSets, is_randomized: bool
    ) -> DecisionClause:
        """Return a rule that decides many of the `undecided` states, and all of them correctly."""
        words = np.flatnonzero(undecided)
        matches, correct = self.condition_states[:, words], self.correct_states[:, words]
        targets = undecided = undecided[words]
        if is_randomized:
            # Target the states that keep one of the reusable rules from being correct.
            blocking = wrong[:, words] & undecided
            blocking = blocking[blocking.any(axis=1)]
            if len(blocking) and self._random.rand() < 0.8:
                targets = blocking[min(self._random.geometric(0.5), len(blocking)) - 1]
        is_useful = (matches & targets).any(axis=1) & (~matches & undecided).any(axis=1)
        useful, matches = np.flatnonzero(is_useful), matches[is_useful]
        coverage, weights = count_bits(correct & targets), 1 / (0.9 + 0.1 * self.costs[useful])
        if is_randomized:
            weights *= 1 - 0.2 * self._random.rand(len(useful))
        best, merit = DecisionClause((), 0), 0.0
        for answer in np.argsort(-coverage, kind="stable").tolist():
            if coverage[answer] / RULE_COST > merit:
                examples = targets & correct[answer], undecided & ~correct[answer]
                if improvements := [*self._search_conjunctions(matches, *examples, merit, weights)]:
                    conditions, merit = improvements[-1]
                    best = DecisionClause(tuple(useful[list(conditions)].tolist()), answer)
        return best

    def _search_conjunctions(
        self,
        matches: BitSets,
        positives: BitSets,
        negatives: BitSets,
        merit: float,
        weights: FloatArray,
    ) -> Iterator[tuple[tuple[int, ...], float]]:
        """Yield conjunctions that match no `negatives`, with increasing `positives` per cost.

        It is a beam search. `matches` has the states of each condition, and `merit` is the number
        of positives per cost to exceed.
        """
        if not negatives.any():
            yield (), float(count_bits(positives)) / RULE_COST
            return
        beam: list[tuple[int, ...]] = [()]
        positives, negatives = positives[None], negatives[None]
        while beam:
            self.operation_count += 2 * len(beam) * matches.size + _CALL_OVERHEAD
            hits = np.array([count_bits(matches & states) for states in positives])
            misses = np.array([count_bits(matches & states) for states in negatives])
            pure_hits, cost = np.where(misses == 0, hits, 0), RULE_COST + len(beam[0]) + 1
            if (size := pure_hits.max()) / cost > merit:
                row, condition = divmod(int(((pure_hits == size) * weights).argmax()), len(matches))
                merit = size / cost
                yield (*beam[row], condition), merit
            is_promising = (hits / (cost + 1) > merit) & (misses < count_bits(negatives)[:, None])
            precision = hits / np.maximum(hits + misses, 1)
            scores = (hits * precision * precision * precision * weights * is_promising).ravel()
            ranked = np.argsort(-scores, kind="stable")[: 2 * BEAM_WIDTH]
            ranked_cells = ranked[scores[ranked] > 0].tolist()
            # The same conjunction occurs in every order of its conditions.
            distinct = {(hits.flat[cell], misses.flat[cell]): cell for cell in ranked_cells[::-1]}
            cells = sorted(distinct.values(), key=ranked_cells.index)[:BEAM_WIDTH]
            beam = [(*beam[cell // len(matches)], cell % len(matches)) for cell in cells]
            rows, conditions = np.divmod(np.array(cells, int), len(matches))
            positives = positives[rows] & matches[conditions]
            negatives = negatives[rows] & matches[conditions]

    def _simplify_list(self, clauses: list[DecisionClause]) -> list[DecisionClause]:
        """Drop the conditions and the rules without which every answer is still correct."""
        widened, undecided = [], self.all_states
        for clause in clauses:
            conditions, wrong = clause.conditions, undecided & ~self.correct_states[clause.answer]
            for dropped in sorted(conditions, key=lambda condition: -self.costs[condition]):
                others = tuple(condition for condition in conditions if condition != dropped)
                conditions = conditions if (self._match_states(others) & wrong).any() else others
                self.operation_count += len(conditions) * len(undecided) + _CALL_OVERHEAD // 8
            if undecided.any():
                widened.append((DecisionClause(conditions, clause.answer), undecided))
                undecided = undecided & ~self._match_states(conditions)
        retained, correct_later = [], np.zeros_like(undecided)
        for clause, reaching in reversed(widened):
            # `correct_later` has the states that the rules after this one answer correctly.
            matching = self._match_states(clause.conditions)
            if (matching & reaching & ~correct_later).any():
                retained.append(clause)
                correct = self.correct_states[clause.answer]
                correct_later = correct_later & ~matching | correct & matching
        return retained[::-1]
