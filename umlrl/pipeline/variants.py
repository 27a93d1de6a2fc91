"""Variants of a class model whose state cannot change: with more objects, fewer links, or setters.

Whether a precondition can ever hold is not known before the model is compiled, so each variant is
built and run. Once the marks file confirms the chosen one, no search is needed.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from enum import IntEnum

from umlrl.ir.diagnostics import Assumption, Diagnostics
from umlrl.ir.model.elements import Mark
from umlrl.ir.model.marks import TASK_INSTANCE_KEYS
from umlrl.ir.model.metamodel import Model
from umlrl.ir.model.text import Text
from umlrl.pipeline.artifacts import Build
from umlrl.runtime.core.assumptions import AssumptionKind
lazy from umlrl.analysis.spec import MdpSpec
lazy from umlrl.codegen.packaging.loader import import_plant
lazy from umlrl.pipeline.rollout import can_leave_instance, run_validation_rollout

type _TaskKeys = Mapping[str, str | int]

_DYNAMICS_MARKS = {
    *("Event", "Start", "Draw", "Parameter", "Input", "Reconfigurable"),
    *("Ensemble", "Estimate", "Reward", "Failure"),
}
"""A model with one of these marks was written for umlrl, so no variant of it is tried."""
_MAX_DOUBLED_CLASS_COUNT = 30
_MAX_CLASS_COUNT = 300


@dataclass(frozen=True)
class ModelVariant:
    """Assumptions under which a model is built."""

    task: _TaskKeys = frozendict()
    """The keys of `@Task` that shape the default instance."""
    is_reconfigurable: bool = False
    """Whether the agent sets all attributes and links."""

    def assume_instance(self, model: Model, diagnostics: Diagnostics) -> None:
        """Add `task` to the `@Task` mark of `model`, and record that as an assumption."""
        if not self.task:
            return
        mark = model.marks.setdefault("Task", Mark("Task", location=model.location))
        mark.values |= {key: Text(str(value), model.location) for key, value in self.task.items()}
        objects = "two objects" if "objects" in self.task else "one object"
        links = ", and only the links that multiplicities require" * ("links" in self.task)
        message = f"the instance has at least {objects} of each class{links}"
        kind, tables = AssumptionKind.INSTANCE, {"Task": self.task}
        diagnostics.add_assumption(Assumption(kind, "Task", model.location, message, tables))


ORIGINAL_VARIANT = ModelVariant()


class _Rank(IntEnum):
    INVALID = 0
    CONSTANT = 1
    TRIVIAL = 2
    """The state changes, but the invariants cannot be broken or cannot be restored."""
    USABLE = 3


def choose_variant(original: Build, build_variant: Callable[[ModelVariant], Build]) -> Build:
    """Return the first of `original` and its variants that has the highest rank."""
    if not (original.model and original.instance and _is_plain_class_model(original.model)):
        return original
    best, best_rank = original, _rank_original(original)
    for variant in _list_variants(original):
        if best_rank == _Rank.USABLE:
            break
        candidate = build_variant(variant)
        if (rank := _rank_variant(candidate)) > max(best_rank, _Rank.CONSTANT):
            best, best_rank = candidate, rank
    return best


def _is_plain_class_model(model: Model) -> bool:
    task = model.marks.get("Task", Mark("Task")).values
    if task.keys() & {"start", *TASK_INSTANCE_KEYS} or len(model.classes) > _MAX_CLASS_COUNT:
        return False
    ends = (end for association in model.associations for end in association.ends)
    elements = (*model.classes, *model.iter_features(), *ends)
    is_marked = any(element.marks.keys() & _DYNAMICS_MARKS for element in elements)
    return not is_marked and all(machine.protocol for machine in model.machines)


def _list_variants(original: Build) -> Iterator[ModelVariant]:
    assert original.model and original.instance
    model, is_default = original.model, original.instance.is_default
    unlinked: list[_TaskKeys] = [{"links": "required"}] * (is_default and bool(model.associations))
    doubled: list[_TaskKeys] = []
    if is_default and len(model.classes) <= _MAX_DOUBLED_CLASS_COUNT:
        doubled = [{"objects": 2, **keys} for keys in (*unlinked, {})]
    spec = original.compilation and original.compilation.spec
    if not spec or spec.has_effective_operation:
        yield from map(ModelVariant, unlinked + doubled)
    if not spec or not spec.has_effective_operation:
        # A link is only a choice if there are two objects to choose from.
        tasks = [*doubled, {}, *unlinked] if model.associations else [{}, *doubled]
        yield from (ModelVariant(task, is_reconfigurable=True) for task in tasks)


def _rank_original(build: Build) -> _Rank:
    if not build.compilation or build.diagnostics.errors:
        return _Rank.INVALID
    spec = build.compilation.spec
    if not spec.variables:
        return _Rank.CONSTANT
    if spec.task.start == "instance" and not can_leave_instance(import_plant(build.compilation)):
        return _Rank.CONSTANT
    has_assumed_task = any(a.kind is AssumptionKind.TASK for a in build.diagnostics.assumptions)
    return _Rank.TRIVIAL if has_assumed_task and not spec.has_effective_operation else _Rank.USABLE


def _rank_variant(build: Build) -> _Rank:
    """Rank `build` more strictly than the original, since a variant must not add runtime errors."""
    if (rank := _rank_original(build)) <= _Rank.CONSTANT:
        return rank
    compilation, diagnostics = build.get_compilation(), Diagnostics()
    run_validation_rollout(import_plant(compilation), compilation, diagnostics)
    if diagnostics.errors:
        return _Rank.INVALID
    return _Rank.TRIVIAL if _has_unsatisfiable_invariant(compilation.spec) else rank


def _has_unsatisfiable_invariant(spec: MdpSpec) -> bool:
    """Return whether a check is false in every state, like that of a singleton with two objects."""
    conditions = ((spec.conditions[check.invariant], check.target) for check in spec.checks)
    return any(
        spec.constants.can_evaluate(condition, ["self"])
        and spec.constants.evaluate(condition, {"self": target}) is not True
        for condition, target in conditions
    )
