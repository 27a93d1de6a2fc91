"""Build a model: run the stages, and retry with omitted actions or on a variant if necessary."""

from functools import partial

from umlrl.ir.diagnostics import Diagnostic
from umlrl.ir.model.limits import raise_recursion_limit
from umlrl.pipeline.artifacts import Build, ModelSource
from umlrl.pipeline.passes import run_stages
from umlrl.pipeline.variants import ORIGINAL_VARIANT, ModelVariant, choose_variant
lazy from umlrl.analysis.inference.omissions import find_omissions, omits_effect


def build_model(source: ModelSource) -> Build:
    """Read, analyze and compile `source`.

    Returns:
        The results of the stages. Errors in the model are in its `diagnostics`.
    """
    build_variant = partial(_build_with_omissions, source)
    return choose_variant(build_variant(ORIGINAL_VARIANT), build_variant)


def _build_with_omissions(source: ModelSource, variant: ModelVariant) -> Build:
    """Omit the actions that exceed a limitation, unless no others would change the state."""
    omissions: dict[str, Diagnostic] = {}
    complete = build = run_stages(source, variant, omissions)
    while build.model and build.instance and build.diagnostics.errors:
        with raise_recursion_limit():
            new_omissions = find_omissions(build.model, build.diagnostics.errors)
        if new_omissions.keys() <= omissions.keys():
            complete.diagnostics.extend(build.diagnostics.errors)
            return complete
        omissions |= new_omissions
        build = run_stages(source, variant, omissions)
    if omissions and not (spec := build.get_compilation().spec).has_effective_operation:
        return complete if omits_effect(spec.model) else build
    return build
