"""Describe an MDP in sentences and tables, for `check`, the report and a package's README."""

from collections.abc import Iterable, Iterator
from itertools import groupby, islice

from umlrl.analysis.behaviors import Behavior
from umlrl.analysis.calls import BoundCall, list_behaviors
from umlrl.analysis.links import get_stored_end
from umlrl.analysis.spec import MdpSpec, SummaryTable
from umlrl.ir.model.metamodel import Association, Attribute
from umlrl.ir.model.statements import Unknown
from umlrl.ir.model.text import Text
from umlrl.runtime.core.assumptions import group_assumptions
from umlrl.runtime.core.metadata import MdpMetadata
from umlrl.runtime.core.variables import StateVariable
from umlrl.runtime.storage.errors import format_names

_MAX_LISTED_COUNT = 6
"""The number of variables of one feature that are listed; the others are counted."""

_START_DESCRIPTIONS = {
    "instance": "from the instance",
    "triggered": "in a reachable state in which some invariant fails",
    "random": "in any combination of values for which some invariant fails",
}

_OBJECTIVE_DESCRIPTIONS = {
    "average": "The objective is the average reward per step.",
    "horizon": "The objective is the total reward of an episode.",
}

_OCCURRENCE_UNITS = {"probability": "", "rate": " per s", "after": " s"}

type _Rows = Iterator[tuple[str, ...]]


def describe_episodes(spec: MdpSpec) -> str:
    """Return two sentences on how episodes start and end, and on the objective."""
    task = spec.task
    objective = _OBJECTIVE_DESCRIPTIONS.get(task.objective, f"The discount is {task.discount:g}.")
    end = "when every invariant holds, or " if task.until == "safe" else ""
    return (
        f"An episode starts {_START_DESCRIPTIONS[task.start]}, and ends {end}after {task.horizon} "
        f"steps of {task.tick:g} s. {objective}"
    )


def build_summary_tables(spec: MdpSpec) -> list[SummaryTable]:
    """Return the non-empty tables of the variables, calls, invariants and rewards of `spec`."""

    def make_table(title: str, rows: _Rows, *headers: str) -> SummaryTable:
        return SummaryTable(title, headers, list(rows))

    state, parameters = (_iter_variable_rows(spec, v) for v in (spec.variables, spec.parameters))
    invariants = _iter_invariant_rows(spec)
    tables = [
        make_table("State", state, "Variable", "Range", "In the instance"),
        make_table("Parameters", parameters, "Parameter", "Range", "In the instance"),
        make_table("Actions", _iter_action_rows(spec), "Index", "Action", "Requires", "Writes"),
        make_table("Events", _iter_event_rows(spec), "Event", "Occurs", "Requires", "Writes"),
        make_table("Inputs", _iter_input_rows(spec), "Input", "Sampled at every tick from"),
        *spec.extra_tables,
        make_table("Invariants", invariants, "Invariant", "An action may break it", "Objects"),
        make_table("Rewards", _iter_reward_rows(spec), "When", "Reward"),
    ]
    return [table for table in tables if table.rows]


def build_assumption_tables(metadata: MdpMetadata) -> list[SummaryTable]:
    """Return a table for each kind of unconfirmed assumption."""
    tables = []
    for title, records in group_assumptions(metadata.assumptions).items():
        rows = [(f"{record.file}:{record.line}", record.message) for record in records]
        tables.append(SummaryTable(title, ("Where", "Assumption"), rows))
    return tables


def format_inline(text: Text) -> str:
    """Return `text` on one line, with each run of whitespace as one space."""
    return " ".join(text.text.split())


def _iter_variable_rows(spec: MdpSpec, variables: Iterable[StateVariable]) -> _Rows:
    for _, group in groupby(variables, lambda variable: variable.name.partition(".")[2]):
        for variable in islice(group, _MAX_LISTED_COUNT):
            domain, slot = variable.domain, variable.slot
            mode = f", edge {domain.edge}" if domain.edge else ""
            bins = f", {domain.bins} bins" if domain.bins else ""
            value = domain.decode(spec.layout.slots[slot : slot + domain.width])
            text = format_names(value) if isinstance(value, list) else str(value)
            text = text.lower() if isinstance(value, bool | None) else text
            yield variable.name, f"{domain}{mode}{bins}", text
        if omitted_count := len(list(group)):
            yield f"{omitted_count:,} more", "", ""


def _group_calls(calls: Iterable[BoundCall], start: int = 0) -> dict[Behavior, dict[int, str]]:
    """Map each behavior to the indices and names of its calls, counting from `start`."""
    groups: dict[Behavior, dict[int, str]] = {}
    for index, call in enumerate(calls, start):
        groups.setdefault(call.behavior, {})[index] = call.name
    return groups


def _iter_action_rows(spec: MdpSpec) -> _Rows:
    if spec.task.idle:
        yield "0", "noAction", "", ""
    for behavior, names in _group_calls(spec.actions, spec.task.idle).items():
        first, last = min(names), max(names)
        is_range = 0 < last - first < len(names)
        indices = f"{first}-{last}" if is_range else format_names(list(map(str, names)))
        calls = format_names(list(names.values()))
        yield indices, calls, _describe_guards(behavior), _describe_writes(spec, behavior)


def _iter_event_rows(spec: MdpSpec) -> _Rows:
    for behavior, names in _group_calls(spec.starts + spec.events + spec.completions).items():
        if behavior.input:
            continue
        timing = "at every reset" if behavior.role == "start" else "at the end of the tick"
        if occurrence := behavior.occurrence:
            unit = _OCCURRENCE_UNITS[occurrence.kind]
            timing = f"{occurrence.kind} {format_inline(occurrence.value)}{unit}"
        calls = format_names(list(names.values()))
        yield calls, timing, _describe_guards(behavior), _describe_writes(spec, behavior)


def _iter_input_rows(spec: MdpSpec) -> _Rows:
    for behavior in list_behaviors(spec.completions):
        for draw in behavior.draws.values():
            yield str(behavior.input), format_inline(draw.source)


def _describe_guards(behavior: Behavior) -> str:
    guards = [
        format_inline(constraint.condition) if constraint.anonymous else constraint.name
        for constraint in behavior.operation.preconditions
    ]
    if states := dict.fromkeys(transition.source.name for transition in behavior.transitions):
        guards.append(f"in {' or '.join(states)}")
    return ", ".join(guards)


def _describe_writes(spec: MdpSpec, behavior: Behavior) -> str:
    nodes = spec.call_graph.walk_with_callees(behavior.effect)
    sampled = {node.attribute for node in nodes if isinstance(node, Unknown)}
    collections = spec.objects.pools.encodings.collections.values()
    declared: dict[object, Attribute] = {
        part: storage.attribute
        for storage in collections
        for part in (storage.size, *storage.items)
    }
    names = dict.fromkeys(
        (
            get_stored_end(feature)
            if isinstance(feature, Association)
            else declared.get(feature, feature)
        ).name
        + " (random)" * (feature in sampled)
        for feature in spec.call_graph.get_writes(behavior.effect)
        if not feature.name.startswith("$")
    )
    draws = (f"draws {name} = {format_inline(d.source)}" for name, d in behavior.draws.items())
    return "; ".join([", ".join(names) or "nothing", *draws])


def _iter_invariant_rows(spec: MdpSpec) -> _Rows:
    for invariant, checks in groupby(spec.checks, lambda check: check.invariant):
        may_break = "yes: a goal" if "Goal" in invariant.marks else "no"
        if weight := spec.goal_weights.get(invariant):
            may_break = f"yes: a soft goal of weight {format_inline(weight)}"
        targets = [check.target.name for check in checks if check.target]
        yield str(invariant), may_break, format_names(targets)


def _iter_reward_rows(spec: MdpSpec) -> _Rows:
    task = spec.task
    for behavior in spec.behaviors:
        if behavior.reward:
            yield f"{behavior} runs", format_inline(behavior.reward)
    for query in spec.reward_queries:
        if query.body:
            yield f"every step, for each {query.owner}", format_inline(query.body)
    yield "an invalid action", f"{task.invalid:g}"
    failures = [f"{query} holds" for query in spec.failure_queries]
    if any(variable.domain.edge == "fail" for variable in spec.variables):
        failures.append("a variable leaves its range")
    if not task.idle:
        failures.append("no action is valid")
    yield from ((f"failure: {failure}", f"{task.failure:g}") for failure in failures)
    if task.until == "safe":
        yield "success: every invariant holds", f"{task.success:g}"
    elif spec.checks:
        yield "a step after which an invariant fails", f"{task.unsafe:g}"
    yield "a step that does not end the episode", f"{task.step:g}"
