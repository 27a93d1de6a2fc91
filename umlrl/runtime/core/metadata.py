"""Describe a decision process to the runtime. A generated package stores this in `process.json`."""

import json
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field, fields
from pathlib import Path
from typing import Any, Literal

from ..storage.errors import ModelError
from .assumptions import AssumptionRecord
from .variables import NONE, Domain, StateVariable, Value

STEPS_LEFT = "steps_left"
"""The last variable under the objective "horizon". The name of any other variable has a dot."""

METADATA_FORMAT = 1
_VARIABLE_KEYS = ("variables", "parameters", "observed")
_OMITTED_IF_EMPTY = (
    *("outputs", "assumptions", "unbounded_actions", "exposed_checks"),
    *("has_soft_goals", "reach", "avoid", "collections"),
)
_JSON_KEYS = {
    "variable_slot_count": "n_changing",
    "stage_count": "n_stages",
    "rejection_messages": "refusals",
    "error_messages": "faults",
    "enumeration_obstacle": "unlistable",
    "source_locations": "places",
    "subject_count": "n_subjects",
}
"""The keys in `process.json` that differ from their fields' names."""
_FIELD_NAMES = {key: name for name, key in _JSON_KEYS.items()}


@dataclass(frozen=True)
class Task:
    """The settings of `@Task`: how episodes start and end, and the rewards that the task adds."""

    start: Literal["instance", "triggered", "random"] = "instance"
    until: Literal["safe", "horizon"] = "safe"
    horizon: int = 100
    discount: float = 0.99
    tick: float = 1.0
    idle: bool = True
    step: float = -1.0
    invalid: float = -10.0
    success: float = 10.0
    failure: float = -10.0
    unsafe: float = -10.0
    objective: Literal["discounted", "average", "horizon"] = "discounted"
    """What a policy maximizes: the discounted return, the reward per step, or the return within
    `horizon` steps. `discount` is 1 with the last, and only learners use it with `average`.
    """

    def get_learning_discount(self, gamma: float | None = None) -> float:
        """Return `gamma`, by default the task's discount, but slightly less than 1 in place of 1.

        Without a discount, a learner can value a cycle as highly as reaching the goal.
        """
        gamma = self.discount if gamma is None else gamma
        return gamma if gamma < 1.0 else 1.0 - 0.1 / self.horizon


@dataclass(frozen=True)
class EstimatedQuery:
    """A query whose value is learned."""

    name: str
    texts: dict[str, str]
    """The OCL in its mark that defines the target and the inputs."""
    inputs: list[Domain]
    target: Domain
    result: Domain
    first: int
    last: int
    """The range of the prediction horizon in ticks. For a time, both are its upper limit."""
    has_range: bool
    """Whether the prediction horizon is an additional input."""
    is_time: bool
    subject_count: int
    """The number of objects, or pairs of an object and a member, that provide examples."""

    @property
    def domains(self) -> list[Domain]:
        """The domains of all inputs, including the horizon if it is one."""
        return self.inputs + [Domain("integer", self.first, self.last)] * self.has_range

    @property
    def input_count(self) -> int:
        """The number of inputs, including the horizon if it is one."""
        return len(self.domains)

    @property
    def definition(self) -> dict[str, Any]:
        """All that a trained estimate depends on, as JSON data."""
        encodings = [
            dict(zip(domain.names, domain.codes, strict=True)) or domain.kind
            for domain in (self.target, *self.inputs)
        ]
        return self.texts | {"ahead": [self.first, self.last], "values": encodings}


@dataclass
class MdpMetadata:
    """The names and data of a decision process. Its dynamics are the package's `steps` module."""

    name: str
    task: Task
    variables: list[StateVariable]
    parameters: list[StateVariable]
    slots: list[int | float]
    """The instance as a flat state: `variable_slot_count` slots of variables, then the parameters.
    """
    variable_slot_count: int
    actions: list[str]
    events: list[str]
    stage_count: int
    """The number of stages of a tick: the events, and then any completion transitions."""
    checks: list[str]
    """Each invariant for each of its objects, in the order of `State.invariant_results`."""
    reward_parts: list[str]
    rejection_messages: list[str]
    """Why a call is invalid, by its positive rejection code; see `describe_rejection`."""
    error_messages: list[str]
    """The model's own runtime errors, by error code. Each names its element and location."""
    has_start_operations: bool = False
    enumeration_obstacle: str = ""
    """Why the outcomes of a step cannot be enumerated, such as a continuous draw, or ""."""
    spare_slots: list[int] = field(default_factory=list)
    """Slots that hold a second link during a call, and must be empty after it."""
    tables: dict[str, list[Any]] = field(default_factory=dict)
    heap: list[int] = field(default_factory=list)
    """The constant collections, which stay at the bottom of `State.heap`."""
    estimates: list[EstimatedQuery] = field(default_factory=list)
    observed: list[StateVariable] = field(default_factory=list)
    """The observed estimates, whose slots follow the parameters and are set by `read_estimates`."""
    links: dict[str, dict[str, list[str]]] = field(default_factory=dict)
    """Each object's neighbors by role, along constant links, for deep agents."""
    source_locations: list[str] = field(default_factory=list)
    """The file and line of each action, event and check, for errors that have no own location."""
    outputs: list[str] = field(default_factory=list)
    """The names of the outputs, by their index in `State.output_log`."""
    assumptions: list[AssumptionRecord] = field(default_factory=list)
    """The assumptions that the marks file does not confirm."""
    unbounded_actions: list[int] = field(default_factory=list)
    """The actions with an unbounded draw that can break a plain invariant."""
    exposed_checks: list[int] = field(default_factory=list)
    """The checks that those actions can break."""
    has_soft_goals: bool = False
    model_hash: str = ""
    """A hash of the meaning of the model and its instance; see `Plant.model_hash`."""
    reach: list[str] = field(default_factory=list)
    avoid: list[str] = field(default_factory=list)
    """The goals and failures that `--reach` and `--avoid` added, as the user wrote them."""
    collections: dict[str, str] = field(default_factory=dict)
    """The OCL kind, such as `Set`, of each collection that variables store; see `collections`."""

    @property
    def steps_left_slot(self) -> int:
        """The slot of the variable `steps_left`, or NONE. Only the stepper changes it."""
        return next((x.slot for x in self.variables[-1:] if x.name == STEPS_LEFT), NONE)

    def get_int_table(self, name: str) -> list[int]:
        """Return the constant table `name`, typed for generated code."""
        return self.tables[name]

    def get_real_table(self, name: str) -> list[float]:
        """Return the constant table `name`, typed for generated code."""
        return self.tables[name]

    def read_instance(self, variables: Iterable[StateVariable]) -> dict[str, Value]:
        """Return the values that `variables`, which may be parameters, have in the instance."""
        return {var.name: var.domain.decode(self.slots[var.slots]) for var in variables}

    def describe_rejection(self, code: int) -> str:
        """Return the message for the rejection `code`, which is `~slot` for a range error."""
        if code >= 0:
            return self.rejection_messages[code]
        for variable in self.variables:
            if variable.slot == ~code:
                return f"{variable.name} would leave its range, {variable.domain}"
        return "an object would have two links where it may have one"

    def to_json(self) -> str:
        """Serialize with one line for each entry, so that a regenerated file has a small diff."""
        entries = _rename_keys({x.name: getattr(self, x.name) for x in fields(self)}, _JSON_KEYS)
        domains: dict[Domain, int] = {}
        for key in _VARIABLE_KEYS:
            entries[key] = [
                [variable.name, variable.slot, domains.setdefault(variable.domain, len(domains))]
                for variable in entries[key]
            ]
        entries["estimates"] = [_rename_keys(asdict(query), _JSON_KEYS) for query in self.estimates]
        entries["task"] = asdict(self.task)
        if self.task.objective == Task.objective:
            del entries["task"]["objective"]
        lines = [
            f'"{key}": {json.dumps(value, default=asdict)}'
            for key, value in {"format": METADATA_FORMAT, **entries, "domains": [*domains]}.items()
            if value or key not in _OMITTED_IF_EMPTY
        ]
        return "{\n" + ",\n".join(lines) + "\n}\n"

    @classmethod
    def load(cls, path: Path) -> MdpMetadata:
        """Read the `process.json` at `path`. Raise ModelError if it has another format version."""
        entries = _rename_keys(json.loads(path.read_bytes()), _FIELD_NAMES)
        if entries.pop("format") != METADATA_FORMAT:
            raise ModelError(f"{path.parent} is from another version of umlrl: generate it again")
        domains = list(map(_parse_domain, entries.pop("domains")))
        entries["estimates"] = list(map(_parse_query, entries["estimates"]))
        entries["assumptions"] = [AssumptionRecord(**a) for a in entries.get("assumptions", ())]
        for key in _VARIABLE_KEYS:
            entries[key] = [StateVariable(name, slot, domains[i]) for name, slot, i in entries[key]]
        entries["task"] = Task(**entries["task"])
        return cls(**entries)


def _parse_domain(entries: dict[str, Any]) -> Domain:
    entries |= {key: tuple(entries[key]) for key in ("names", "codes")}
    return Domain(**entries)


def _parse_query(entries: dict[str, Any]) -> EstimatedQuery:
    entries = _rename_keys(entries, _FIELD_NAMES)
    entries |= {key: _parse_domain(entries[key]) for key in ("target", "result")}
    entries["inputs"] = list(map(_parse_domain, entries["inputs"]))
    return EstimatedQuery(**entries)


def _rename_keys(entries: dict[str, Any], new_keys: dict[str, str]) -> dict[str, Any]:
    return {new_keys.get(key, key): value for key, value in entries.items()}
