"""The `@Task` mark, and the defaults that the rest of the model implies."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from umlrl.analysis.behaviors import Behavior
from umlrl.analysis.calls import BoundCall
from umlrl.analysis.checks import InvariantCheck
from umlrl.analysis.constants import ConstantEvaluator
from umlrl.analysis.marks import (
    get_mark_values,
    has_goal,
    list_marked_queries,
    read_keyword,
    read_ocl,
)
from umlrl.analysis.traversal import iter_invariants
from umlrl.frontend.typecheck.checker import NameScope
from umlrl.ir.diagnostics import Diagnostics, InvalidModel
from umlrl.ir.model.elements import Mark
from umlrl.ir.model.marks import TASK_INSTANCE_KEYS, TASK_REWARD_KEYS
from umlrl.ir.model.metamodel import Invariant, Model
from umlrl.ir.model.text import Text
from umlrl.ir.model.trees import Expression
from umlrl.ir.model.types import BOOLEAN, INTEGER, REAL
from umlrl.runtime.core.metadata import Task

type TaskSettings = dict[str, Any]
"""The fields of `Task` that the model sets explicitly."""

_KEYWORDS = {
    "start": ("instance", "triggered", "random"),
    "until": ("safe", "horizon"),
    "objective": ("discounted", "average", "horizon"),
}
_REAL_KEYS = ("discount", "tick", *TASK_REWARD_KEYS)
_TYPES = {"horizon": INTEGER, "idle": BOOLEAN} | dict.fromkeys(_REAL_KEYS, REAL)
_LIMITS: dict[str, tuple[str, Callable[[float], bool]]] = {
    "horizon": ("at least 1", lambda steps: steps >= 1),
    "discount": ("from 0 to 1", lambda discount: 0 <= discount <= 1),
    "tick": ("more than 0", lambda seconds: seconds > 0),
}


def set_default_failure(model: Model) -> None:
    """Add a `failure` reward that scales with the horizon to `@Task`, unless it has one."""
    values = model.marks.setdefault("Task", Mark("Task")).values
    horizon = values.get("horizon", Text(str(Task.horizon))).text
    step = values.get("step", Text(str(Task.step))).text
    # A failure must cost more than a whole episode of steps, or failing would be optimal.
    values.setdefault("failure", Text(f"-2 * ({horizon}) * ({step}).abs().max(1)"))


def _has_failing_range(model: Model) -> bool:
    modes = (get_mark_values(feature, "Range").get("edge") for feature in model.iter_features())
    return any(mode and mode.text.strip() == "fail" for mode in modes)


def read_task_settings(constants: ConstantEvaluator, diagnostics: Diagnostics) -> TaskSettings:
    """Evaluate the `@Task` mark. A range with `edge="fail"` implies a default `failure`."""
    model = constants.objects.model
    if _has_failing_range(model) and not list_marked_queries(model, "Failure"):
        set_default_failure(model)
    settings: TaskSettings = {}
    for key, text in get_mark_values(model, "Task").items():
        with diagnostics.catch_errors():
            if key in _KEYWORDS:
                settings[key] = read_keyword(model.marks["Task"], key, _KEYWORDS[key])
            elif key in TASK_INSTANCE_KEYS:
                continue
            elif checked := read_ocl(text, NameScope(model), _TYPES[key], diagnostics):
                value = constants.evaluate_mark(checked, f"`{key}`")
                if key in _LIMITS and not _LIMITS[key][1](value):
                    message = f"`{key}` must be {_LIMITS[key][0]}"
                    raise InvalidModel.from_message(text.location, message)
                settings[key] = float(value) if _TYPES[key] is REAL else value
    if (objective := settings.get("objective", Task.objective)) != Task.objective:
        if settings.get("discount", 1) != 1:
            diagnostics.add_error(
                get_mark_values(model, "Task")["discount"].location,
                f'`discount` contradicts `objective="{objective}"`, which has no discount',
                "Remove one of the two keys.",
            )
        if objective == "horizon":
            settings["discount"] = 1.0
    return settings


def has_reward(model: Model, behaviors: Iterable[Behavior]) -> bool:
    """Return whether a query or one of `behaviors` has a `@Reward`."""
    return any([*list_marked_queries(model, "Reward"), *(b.reward for b in behaviors)])


def is_instance_triggered(
    checks: Iterable[InvariantCheck],
    conditions: Mapping[Invariant, Expression],
    constants: ConstantEvaluator,
) -> bool:
    """Return whether the instance violates one of `checks`."""
    results = (constants.evaluate(conditions[c.invariant], {"self": c.target}) for c in checks)
    return not all(result is True for result in results)


def complete_task(
    settings: TaskSettings,
    model: Model,
    is_rewarded: bool,
    is_triggered: bool,
    events: Sequence[BoundCall],
    starts: Iterable[BoundCall],
) -> Task:
    """Return the task with `settings`, and with defaults for `until`, `start` and `step`.

    Args:
        settings: The result of `read_task_settings`.
        model: The model, whose invariants and goals decide how episodes end.
        is_rewarded: The result of `has_reward`.
        is_triggered: The result of `is_instance_triggered`.
        events: The events, which can lead from the instance to a triggered state.
        starts: The calls that run at a reset.
    """
    is_continuing = not any(iter_invariants(model)) or (is_rewarded and not has_goal(model))
    until = settings.get("until", "horizon" if is_continuing else "safe")
    has_start_operation = any(not call.behavior.operation.implicit for call in starts)
    if until == "horizon" or has_start_operation or is_triggered:
        start = "instance"
    else:
        start = "triggered" if events else "random"
    defaults = {"until": until, "start": start, "step": 0.0 if until == "horizon" else -1.0}
    return Task(**defaults | settings)
