"""Add the results of the ensemble and estimate passes to a specification and a compilation."""

from dataclasses import replace
from pathlib import Path

from umlrl.analysis.description import format_inline
from umlrl.analysis.objects import ObjectTable
from umlrl.analysis.spec import MdpSpec, SummaryTable
from umlrl.codegen.compilation import Compilation
from umlrl.ensembles.declarations import Ensembles
from umlrl.ensembles.estimate_layout import BoundEstimate, get_bound_estimates
from umlrl.interpreter.values import Object
from umlrl.ir.diagnostics import Diagnostics
from umlrl.ir.model.text import Text
from umlrl.runtime.storage.errors import ModelError, format_names
lazy from umlrl.runtime.core.estimates import Estimates


def extend_spec(
    spec: MdpSpec, ensembles: Ensembles, added_objects: list[Object], estimates: list[BoundEstimate]
) -> MdpSpec:
    """Return a copy of `spec` with its extension fields filled in."""
    has_heuristic = any(ensemble.has_heuristic for ensemble in ensembles.types.values())
    return replace(
        spec,
        extensions=estimates,
        added_objects=added_objects,
        managed_associations=ensembles.ends,
        estimated_queries=[estimate.metadata for estimate in estimates],
        requirements=["scikit-learn"] if estimates or has_heuristic else [],
        extra_tables=[_tabulate_ensembles(ensembles, spec.objects), _tabulate_estimates(estimates)],
    )


def _tabulate_ensembles(ensembles: Ensembles, objects: ObjectTable) -> SummaryTable:
    rows = []
    for cls, ensemble in ensembles.types.items():
        names = format_names([obj.name for obj in objects.get_direct_instances(cls)])
        situation = format_inline(ensemble.mark.values.get("situation", Text("always")))
        roles = (f"{r.end} ({r.heuristic})" if r.heuristic else r.end.name for r in ensemble.roles)
        rows.append((names, situation, ", ".join(roles)))
    return SummaryTable("Ensembles", ("Ensemble", "Situation", "Dynamic roles"), rows)


def _tabulate_estimates(estimates: list[BoundEstimate]) -> SummaryTable:
    rows = []
    for estimate in estimates:
        query, texts = estimate.metadata, estimate.metadata.texts
        ahead = f"{query.first}..{query.last}" if query.has_range else query.last
        target = f"{texts.get('value')}, {ahead} ticks ahead"
        if query.is_time:
            target = f"the ticks until {texts['until']}, up to {ahead}"
        rows.append(
            (query.name, target, texts.get("inputs", ""), "yes" if estimate.column else "no")
        )
    return SummaryTable("Estimates", ("Query", "Predicts", "From", "Observed"), rows)


def attach_estimates(compilation: Compilation, path: Path, diagnostics: Diagnostics) -> None:
    """Include the trained estimates at `path` in `compilation`, or report why they don't apply."""
    location = get_bound_estimates(compilation.spec)[0].declaration.mark.location
    try:
        trained = Estimates.load(path)
        trained.build_table(compilation.metadata)
    except ModelError as error:
        diagnostics.add_error(location, str(error))
        return
    if message := trained.describe_staleness(compilation.metadata):
        hint = "Run `umlrl estimate` again if the behavior of the plant has changed."
        diagnostics.add_warning(location, message, hint)
    compilation.estimates_json = trained.text
