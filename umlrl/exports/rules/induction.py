"""Induce ordered rules for a policy, each a conjunction in the model's own terms."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import chain, groupby
from operator import itemgetter

import numpy as np

from umlrl.exports.rules.decision_list import (
    BitSets,
    DecisionListSearch,
    TooManyRulesError,
    count_bits,
    pack_bits,
)
from umlrl.exports.rules.derived_terms import build_derived_terms
from umlrl.exports.rules.slack import NO_ALTERNATIVES, Alternatives, RuleQuality, ValueSlack
from umlrl.exports.rules.terms import RuleTerm, TermBuilder
from umlrl.interpreter.values import Object
from umlrl.runtime.core.variables import NONE
from umlrl.runtime.storage.arrays import BoolArray, IntArray

DEFAULT_MAX_LOSS = 0.01

MAX_NEGATED_NAMES = 12
"""For a term with more names than this, rules test only equality, and not inequality."""

MAX_BITS = 1 << 31
"""The limit on the number of conditions times the number of states."""


@dataclass
class PolicyRule:
    """The action for the states in which the condition holds, and that of no earlier rule does."""

    conjuncts: list[str]
    action: str | None
    """None where the plant is stopped."""
    state_count: int
    """The number of states that the rule decides."""
    terms: list[RuleTerm] = field(default_factory=list, repr=False)
    objects: list[Object] = field(default_factory=list, repr=False)


type _Condition = tuple[int, BoolArray]
"""The index of a term, and a flag for each of its levels that passes."""


def induce_rules(
    builder: TermBuilder, within: float = DEFAULT_MAX_LOSS
) -> tuple[list[PolicyRule], RuleQuality | None]:
    """Find a short list of rules for `builder.matrix`.

    The rules take only valid actions, are never riskier than the decision function, and give None
    where it stops. If `within` is 0, or the states cannot be enumerated, they equal the decision
    function, except for the ties of an optimal one.

    Args:
        builder: The matrix, and the allocator of the names that the rules use.
        within: The fraction of the mean value that the rules may lose.

    Returns:
        The rules in order, and their quality, which is None if they equal the policy.

    Raises:
        TooManyRulesError: No list was found within the search's limits.
    """
    matrix, terms = builder.matrix, builder.build_input_terms()
    # OCL cannot distinguish the states of a group without a parameter.
    _, groups = matrix.group_states(
        row for row, term in enumerate(terms) if not term.parameter_type
    )
    if matrix.table:  # Otherwise a state stands for a bin, over which a query need not be constant.
        terms += build_derived_terms(builder)
    builder.add_existence_guards(terms)
    terms = [term for term in terms if len(term.values) > 1]
    conditions, condition_states = _list_conditions(terms, len(groups))
    costs = np.array([_compute_cost(terms[index], passing) for index, passing in conditions])
    is_observable = np.array([not terms[index].parameter_type for index, _ in conditions], bool)
    slack = ValueSlack(matrix.table) if matrix.table and (within or matrix.is_optimal) else None
    for alternatives in chain(
        slack.generate_alternatives(within) if slack else (), [NO_ALTERNATIVES]
    ):
        answers, correct, needs_parameters = _find_correct_states(
            matrix.answers, alternatives, groups
        )
        usable = np.flatnonzero(is_observable | needs_parameters)
        search = DecisionListSearch(condition_states[usable], costs[usable], correct)
        clauses, best_quality = None, None
        for candidate in search.generate_lists():
            actions = answers[search.compute_answers(candidate, len(groups))]
            quality = slack.evaluate_answers(actions) if slack and len(alternatives[0]) else None
            # Even ties are evaluated, because a cycle can tie with the action that leaves it.
            if quality is None or _is_acceptable(quality, within):
                clauses, best_quality = candidate, quality
            elif not clauses:
                break
        if clauses:
            break
    assert clauses, "a list that uses no alternative is always accepted"
    rules, state_counts = [], count_bits(search.find_decided_states(clauses)).tolist()
    for clause, state_count in zip(clauses, state_counts, strict=True):
        answer = answers[clause.answer]
        rule = PolicyRule([], None if answer == NONE else matrix.actions[answer], state_count)
        selected = [conditions[index] for index in sorted(usable[list(clause.conditions)])]
        rule.conjuncts += dict.fromkeys(
            guard for index, _ in selected for guard in terms[index].guards
        )
        for index, group in groupby(selected, itemgetter(0)):
            passing = np.all([levels for _, levels in group], axis=0)
            _add_conjuncts(rule, terms[index], passing, builder.pooled_objects)
        rules.append(rule)
    return rules, best_quality


def _find_correct_states(
    policy_answers: IntArray, alternatives: Alternatives, groups: IntArray
) -> tuple[IntArray, BitSets, bool]:
    """Return the distinct answers, the states in which each is correct, and a need for parameters.

    If each of `groups` has an answer that is correct in all its states, only those answers count,
    and the rules need no parameter.
    """
    states, actions = alternatives
    answers, by_state, by_group = np.union1d(policy_answers, actions), [], []
    for answer in answers:
        flags = policy_answers == answer
        flags[states[actions == answer]] = True
        by_state.append(pack_bits(flags))
        by_group.append(pack_bits((np.bincount(groups, ~flags) == 0)[groups]))
    needs_parameters = bool(count_bits(np.bitwise_or.reduce(by_group)) < len(policy_answers))
    return answers, np.array(by_state if needs_parameters else by_group), needs_parameters


def _is_acceptable(quality: RuleQuality, within: float) -> bool:
    return quality.may_recover and quality.closeness >= 1 - within and quality.largest_loss < np.inf


def _compute_cost(term: RuleTerm, passing: BoolArray) -> float:
    """Return the reading cost of a condition. `x <> 4` is harder to read than a bound."""
    return term.cost + (0.5 if term.form == "number" and passing[0] and passing[-1] else 0.0)


def _list_conditions(terms: list[RuleTerm], state_count: int) -> tuple[list[_Condition], BitSets]:
    """Return the cheapest condition for each distinct set of states, and those sets."""
    if sum(4 * len(term.values) for term in terms) * state_count > MAX_BITS:
        raise TooManyRulesError
    conditions: dict[bytes, _Condition] = {}
    for index, term in sorted(enumerate(terms), key=lambda item: item[1].cost):
        has_many_names = term.form == "name" and len(term.values) > MAX_NEGATED_NAMES
        for subset in _generate_level_subsets(term):
            for passing in [subset] if has_many_names else [subset, ~subset]:
                flags = passing[term.levels] & term.is_defined
                if flags.any():
                    conditions.setdefault(pack_bits(flags).tobytes(), (index, passing))
    keys = sorted(conditions, key=lambda key: conditions[key][0])
    sets = np.frombuffer(b"".join(keys), np.uint64).reshape(len(keys), -(-state_count // 64))
    return [conditions[key] for key in keys], sets


def _generate_level_subsets(term: RuleTerm) -> Iterator[BoolArray]:
    levels = np.arange(len(term.values))
    if term.form in ("number", "real"):
        yield from (levels <= level for level in levels[:-1])
    if term.form != "real" and len(levels) > 1:
        yield from (levels == level for level in levels)


def _add_conjuncts(
    rule: PolicyRule, term: RuleTerm, passing: BoolArray, pooled_objects: set[Object]
) -> None:
    """Add to `rule` the shortest conjuncts that restrict `term` to the levels `passing`."""
    included, excluded = np.flatnonzero(passing).tolist(), np.flatnonzero(~passing).tolist()
    named_levels = included if len(included) == 1 else excluded
    if term.form == "name":
        nullable_levels = {
            level
            for level, objects in enumerate(term.objects)
            if pooled_objects.intersection(objects)
            and f"{term.values[level]} <> null" not in rule.conjuncts
        }
        conjuncts, named_levels = _format_name_condition(term, included, excluded, nullable_levels)
    elif term.form == "boolean":
        conjuncts = [term.text if included[0] else f"not {term.text}"]
    elif term.form == "existence":
        conjuncts = [f"{term.text} {'<>' if included[0] else '='} null"]
    elif term.form == "state":
        conjuncts = _format_state_condition(term, included, excluded)
    else:
        conjuncts = _format_number_condition(term, included, excluded)
    rule.conjuncts += [conjunct for conjunct in conjuncts if conjunct not in rule.conjuncts]
    rule.terms.append(term)
    rule.objects += [term.owner] if term.owner else []
    rule.objects += [obj for level in named_levels if term.objects for obj in term.objects[level]]


def _format_name_condition(
    term: RuleTerm, included: list[int], excluded: list[int], nullable_levels: set[int]
) -> tuple[list[str], list[int]]:
    """Return the conjuncts, and the levels that they name. `nullable_levels` may not exist."""
    text, values, is_single = term.text, term.values, len(included) == 1
    # The name of an object that does not exist is null, which an empty link equals.
    if "null" in values and nullable_levels.intersection(included if is_single else excluded):
        if is_single:
            return [f"{text} <> null", f"{text} = {values[included[0]]}"], included
        guards = {level: f"{values[level]} = null or " for level in nullable_levels}
        tests = [f"({guards.get(level, '')}{text} <> {values[level]})" for level in excluded]
        return tests, excluded
    if is_single:
        return [f"{text} = {values[included[0]]}"], included
    if len(excluded) == 1:
        return [f"{text} <> {values[excluded[0]]}"], excluded
    named_levels = excluded if nullable_levels else min(included, excluded, key=len)
    operation = "includes" if named_levels is included else "excludes"
    members = ", ".join(values[level] for level in named_levels)
    return [f"Set{{{members}}}->{operation}({text})"], named_levels


def _format_state_condition(term: RuleTerm, included: list[int], excluded: list[int]) -> list[str]:
    condition = term.values[included[0]]
    if len(included) == 1 and not (len(excluded) == 1 and condition.startswith("not ")):
        return [condition]
    return [_negate_condition(term.values[level]) for level in excluded]


def _format_number_condition(term: RuleTerm, included: list[int], excluded: list[int]) -> list[str]:
    text, values, first, last = term.text, term.values, included[0], included[-1]
    is_real, conjuncts = term.form == "real", []
    if first == last and not is_real:
        return [f"{text} = {values[first]}"]
    if first > 0:
        lower_bound = f"> {term.thresholds[first - 1]}" if is_real else f">= {values[first]}"
        conjuncts.append(f"{text} {lower_bound}")
    if last < len(values) - 1:
        conjuncts.append(f"{text} <= {term.thresholds[last] if is_real else values[last]}")
    return conjuncts + [f"{text} <> {values[level]}" for level in excluded if first < level < last]


def _negate_condition(condition: str) -> str:
    return condition.removeprefix("not ") if condition.startswith("not ") else f"not {condition}"
