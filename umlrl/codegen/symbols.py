"""Declare the names that generated code takes from the runtime and from the templates."""

import inspect
from collections.abc import Callable
from functools import cache
from types import FunctionType
from typing import get_type_hints

from umlrl.codegen.ir.constructors import Operand, build_call
from umlrl.codegen.ir.expressions import (
    BOOL,
    FLOAT,
    INT,
    STATE,
    CallExpr,
    FieldExpr,
    KernelType,
    NameExpr,
)
from umlrl.codegen.ir.statements import ExprStmt
from umlrl.ir.model.marks import TASK_REWARD_KEYS
from umlrl.runtime.core import state, variables
from umlrl.runtime.core.support import (
    arithmetic,
    heuristic_protocol,
    heuristic_requests,
    journal,
    links,
    lists,
    outputs,
    predictions,
    runtime_errors,
    sampling,
    unknowns,
)

# Fields of the state.
INTS = FieldExpr("ints", KernelType.INT_ARRAY)
REALS = FieldExpr("reals", KernelType.FLOAT_ARRAY)
MASK = FieldExpr("mask", KernelType.INT_ARRAY)
VALID_ACTION_COUNT = FieldExpr("valid_action_count")
INVARIANT_RESULTS = FieldExpr("invariant_results", KernelType.INT_ARRAY)
IS_SAFE = FieldExpr("is_safe")
GOAL_WEIGHT = FieldExpr("goal_weight", FLOAT)
JOURNAL_SIZE = FieldExpr("journal_size")
JOURNAL_SLOTS = FieldExpr("journal_slots", KernelType.INT_ARRAY)
HEAP_TOP = FieldExpr("heap_top")
CONSTANT_HEAP_SIZE = FieldExpr("constant_heap_size")
CALL_DEPTH = FieldExpr("call_depth")
RESULT = FieldExpr("result")
REAL_RESULT = FieldExpr("real_result", FLOAT)
ESTIMATE_INPUTS = FieldExpr("estimate_inputs", KernelType.FLOAT_ARRAY)
REAL_OUTCOMES = FieldExpr("real_outcomes", KernelType.FLOAT_ARRAY)

# Constants of the runtime and of `spaces.py.jinja`.
NAN = NameExpr("math.nan", FLOAT)
NONE = NameExpr("NONE")
UNDEFINED = NameExpr("UNDEFINED")
LIST_FLAT = NameExpr("LIST_FLAT")
LIST_NESTED = NameExpr("LIST_NESTED")
MAX_LOOP_ITERATIONS = NameExpr("MAX_LOOP_ITERATIONS")
ACTION_COUNT = NameExpr("ACTION_COUNT")
EVENT_COUNT = NameExpr("EVENT_COUNT")
TICK = NameExpr("TICK", FLOAT)
TEMPLATE_CONSTANTS = ACTION_COUNT, EVENT_COUNT, TICK
TASK_REWARD_PARTS = [NameExpr(f"REWARD_{key.upper()}") for key in TASK_REWARD_KEYS]
HEURISTICS = {
    name: NameExpr(f"HEURISTIC_{name.upper()}") for name in ("exclusive", "partition", "cluster")
}

IS_TRAINING = NameExpr("is_training", BOOL)
"""The parameter of `read_estimates`."""
REJECTION = NameExpr("rejection")
"""The local variable that holds the rejection code of a callee."""

_CONSTANTS_BY_MODULE = {
    lists: (LIST_FLAT.name, LIST_NESTED.name),
    heuristic_protocol: tuple(symbol.name for symbol in HEURISTICS.values()),
    runtime_errors: (MAX_LOOP_ITERATIONS.name, "ERROR_REAL_OVERFLOW"),
    variables: (NONE.name, UNDEFINED.name),
    state: ("EPISODE_FAILURE", "EPISODE_RUNNING", "EPISODE_SUCCESS"),
}
_SUPPORT_MODULES = (
    *(arithmetic, heuristic_requests, journal, links, lists),
    *(outputs, predictions, runtime_errors, sampling, unknowns),
)

SUPPORT_MODULE_BY_NAME = {
    name: module.__name__
    for module in _SUPPORT_MODULES
    for name, value in vars(module).items()
    if isinstance(value, FunctionType) and value.__module__ == module.__name__
} | {name: module.__name__ for module, names in _CONSTANTS_BY_MODULE.items() for name in names}
"""The runtime module from which generated code imports each name."""

SCRATCH_FREE_FUNCTIONS = {
    function.__name__
    for function in (
        *(lists.get_item, lists.get_real_item, lists.get_items, lists.get_size),
        *(lists.contains_word, links.count_partners, links.count_links),
        *(journal.add_reward, journal.log_event),
        *(sampling.sample_bernoulli, predictions.predict_estimate),
    )
}
"""The support functions that take the state, but use no scratch memory and raise no error."""

STATE_FIELDS = [*get_type_hints(state.State), *dir(state.State), "metadata"]
"""The attributes of the state, which no column may be named after."""

RESERVED_NAMES = [
    *(name for name in vars(state.StepFunctions) if not name.startswith("_")),
    *("perform_action", "try_action", "fill_mask", "evaluate_probes"),
    *("evaluate_invariants", "check_invariant", "find_violated_invariant"),
    *("check_multiplicities", "check_definedness", "add_query_rewards", "has_failure"),
    *("adds_reward", "is_forced", "METADATA", "COLUMNS"),
    *(symbol.name for symbol in (IS_TRAINING, REJECTION, *TEMPLATE_CONSTANTS, *TASK_REWARD_PARTS)),
]
"""The fixed names of generated code, which no name from the model may shadow."""

_RETURN_TYPES = {bool: BOOL, int: INT, float: FLOAT, None: KernelType.NONE}


@cache
def _get_signature(function: Callable[..., object]) -> tuple[tuple[NameExpr, ...], KernelType]:
    """Return the implicit leading arguments of a support function, and its return type."""
    first, *_, result = inspect.get_annotations(function).values()
    return (STATE,) * (first is state.State), _RETURN_TYPES.get(result, KernelType.INT_ARRAY)


def call_support(function: Callable[..., object], *arguments: Operand) -> CallExpr:
    """Build a call of a support function, passing the state first if the function takes it."""
    leading_arguments, return_type = _get_signature(function)
    return build_call(function.__name__, return_type, *leading_arguments, *arguments)


def run_support(function: Callable[..., object], *arguments: Operand) -> ExprStmt:
    """Build a statement that calls a support function for its side effects."""
    return ExprStmt(call_support(function, *arguments))
