"""A fallback task for a model whose invariants are never violated, so no episode could start."""

from collections.abc import Callable
from dataclasses import replace
from itertools import chain

from umlrl.analysis.layout import is_infinite_domain
from umlrl.analysis.marks import get_mark_values, has_goal
from umlrl.analysis.spec import MdpSpec
from umlrl.codegen.compilation import Compilation
from umlrl.codegen.packaging.loader import import_plant
from umlrl.ir.diagnostics import Assumption, Diagnostics
from umlrl.pipeline.rollout import has_start_state
from umlrl.runtime.core.assumptions import AssumptionKind


def compile_with_usable_task(
    spec: MdpSpec,
    compile_spec: Callable[[MdpSpec, Diagnostics], Compilation],
    diagnostics: Diagnostics,
) -> Compilation:
    """Compile `spec`, and assume `until="horizon"` if its default task has no start state."""
    marked = get_mark_values(spec.model, "Task")
    is_explicit = has_goal(spec.model) or "until" in marked or "start" in marked
    # Events and parameters show that the model was written to have triggered states.
    expects_triggers = spec.parameters or (spec.events and not diagnostics.assumptions)
    if is_explicit or expects_triggers or spec.task.start == "instance":
        return compile_spec(spec, diagnostics)
    if _may_have_start(spec):
        compilation = compile_spec(spec, diagnostics)
        # For an open model, start states that a short search misses do not justify a full one.
        if has_start_state(import_plant(compilation), exhaustive=not diagnostics.assumptions):
            return compilation
    message = "episodes run from the instance to the horizon: no triggered start state was found"
    kind, tables = AssumptionKind.TASK, {"Task": {"until": "horizon"}}
    diagnostics.add_assumption(Assumption(kind, "Task", spec.model.location, message, tables))
    step = spec.task.step if "step" in marked else 0.0
    task = replace(spec.task, until="horizon", start="instance", step=step)
    return compile_spec(replace(spec, task=task), diagnostics)


def _may_have_start(spec: MdpSpec) -> bool:
    """Return False for a random start if no invariant reads a variable that it would sample.

    The instance is not triggered here, and a search of all combinations would run Numba.
    """
    if spec.task.start != "random" or spec.starts or spec.estimated_queries:
        return True
    read = set(chain.from_iterable(map(spec.call_graph.get_reads, spec.conditions.values())))
    columns = (spec.layout.columns[feature] for feature in read & spec.layout.columns.keys())
    domains = (domain for column in columns for domain in column.distinct_domains)
    return not all(map(is_infinite_domain, domains))
