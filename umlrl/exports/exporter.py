"""The entry point for every export format."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from umlrl.exports.bindings import find_missing_initial_values
from umlrl.exports.controllers.writer import CONTROLLER_TEMPLATES, write_controller
from umlrl.exports.decision_matrix import DecisionMatrix, read_decision_table
from umlrl.exports.interventions import Interventions
from umlrl.exports.rules.induction import DEFAULT_MAX_LOSS
from umlrl.exports.rules.writer import write_rules
from umlrl.exports.scripts.episodes import PolicyScript, write_policy_script
from umlrl.exports.table_policy import read_table_policy
from umlrl.frontend.readers.files import list_ocl_paths
from umlrl.pipeline.artifacts import Build
from umlrl.runtime.core.plant import Plant
from umlrl.runtime.decisions.table import (
    DecisionTable,
    build_decision_table,
    require_stationary_objective,
)
from umlrl.runtime.deployment.validation import require_deployable_model, validate_deployable
from umlrl.runtime.envs.trace import SupportsAction
from umlrl.runtime.policies.policy import Policy
from umlrl.runtime.policies.table import TablePolicy
from umlrl.runtime.storage.errors import ModelError, StateSpaceTooLargeError
from umlrl.runtime.storage.progress import ProgressCallback, ignore_progress
from umlrl.runtime.storage.text import format_count

EXPORT_FORMATS = ("ocl", *CONTROLLER_TEMPLATES, "soil")


class UnsolvableError(ModelError):
    """No policy was given, and the states are too many to compute the optimal one."""


@dataclass
class ExportResult:
    """The exported text, a phrase that summarizes it, and the statistics for `--json`."""

    text: str
    summary: str
    statistics: dict[str, Any]
    interventions: Interventions


def export_policy(
    build: Build,
    plant: Plant,
    format_name: str,
    policy: SupportsAction | None = None,
    output: Path | None = None,
    seed: int = 0,
    within: float = DEFAULT_MAX_LOSS,
    progress: ProgressCallback[str] = ignore_progress,
) -> ExportResult:
    """Write the decision function of `plant` as rules, a controller or a script.

    Args:
        build: The compiled model.
        plant: Its plant, with any parameters and shield.
        format_name: One of EXPORT_FORMATS.
        policy: A policy to follow. The plant of a `Policy` replaces `plant`.
        output: The file that the text is for, to which a script's paths are relative.
        seed: The seed of a script's events and draws.
        within: The fraction of the mean value that rules may lose, in order to be fewer.
        progress: Receives a description of each phase.

    Raises:
        UnsolvableError: There is no `policy`, and the states cannot be enumerated.
        ModelError: The model or `policy` is not deployable, the objective is "horizon", or the
            export exceeds a size limit.
    """
    if format_name not in EXPORT_FORMATS:
        expected = ", ".join(EXPORT_FORMATS)
        raise ModelError(f"There is no export to `{format_name}`: expected one of {expected}.")
    require_stationary_objective(plant.metadata)
    require_deployable_model(plant, "export a policy")
    if isinstance(policy, Policy):
        policy.validate_layout(plant.metadata)
        validate_deployable(policy)
        plant = policy.plant
    table = _find_decision_table(plant, policy, progress)
    if format_name == "soil":
        source, directory = table or policy, output.parent if output else Path()
        assert source is not None, "without a policy there is a table"
        result = _summarize_script(write_policy_script(build, plant, source, directory, seed), seed)
    else:
        if table:
            matrix = read_decision_table(build.get_compilation(), table, is_optimal=policy is None)
        elif isinstance(policy, TablePolicy) and len(policy):
            matrix = read_table_policy(build.get_compilation(), policy)
        else:
            name = plant.metadata.name
            raise ModelError(f"{name} cannot be enumerated, and this policy has no table.")
        if format_name == "ocl":
            progress("finding rules")
            result = _export_rules(build, matrix, within)
        else:
            progress("growing the tree")
            result = _export_controller(matrix, format_name)
    result.statistics |= {"model_hash": plant.model_hash, "shield": plant.shield is not None}
    result.statistics |= asdict(result.interventions)
    return result


def _find_decision_table(
    plant: Plant, policy: SupportsAction | None, progress: ProgressCallback[str]
) -> DecisionTable | None:
    """Return None if the states cannot be enumerated, and `policy` has to answer by itself."""
    try:
        return build_decision_table(plant, policy, progress=progress)
    except ModelError as error:
        if not (plant.metadata.enumeration_obstacle or isinstance(error, StateSpaceTooLargeError)):
            raise
        if policy is None:
            raise UnsolvableError(str(error)) from None
        return None


def _summarize_script(script: PolicyScript, seed: int) -> ExportResult:
    seed_note = f", with the draws of seed {seed}" * script.is_stochastic
    statistics = {"steps": script.step_count, "by_chance": script.is_stochastic}
    summary = f"a chain of {format_count(script.step_count, 'step')}{seed_note}"
    return ExportResult(script.text, summary, statistics, script.interventions)


def _export_rules(build: Build, matrix: DecisionMatrix, within: float) -> ExportResult:
    existing_paths = filter(Path.is_file, list_ocl_paths(build.source.model))
    user_ocl_path = build.source.ocl or next(existing_paths, None)
    document = write_rules(matrix, user_ocl_path, within, find_missing_initial_values(build))
    statistics = _count_states(matrix) | {"rules": len(document.rules)}
    states = format_count(statistics["states"], "state")
    summary = f"{format_count(len(document.rules), 'rule')} for {states}"
    if quality := document.quality:
        statistics |= {"closeness": quality.closeness, "largest_loss": quality.largest_loss}
        summary += f", which keep {quality.percent} of its mean value" * bool(within)
    return ExportResult(document.text, summary, statistics, matrix.interventions)


def _export_controller(matrix: DecisionMatrix, language: str) -> ExportResult:
    controller = write_controller(matrix, language)
    leaf_count = controller.tree.leaf_count
    statistics = _count_states(matrix) | {"leaves": leaf_count, "rows": controller.row_count}
    tree = f"a tree of {leaf_count:,} {'leaf' if leaf_count == 1 else 'leaves'}"
    summary = f"{tree} for {format_count(statistics['states'], 'state')}"
    return ExportResult(controller.text, summary, statistics, matrix.interventions)


def _count_states(matrix: DecisionMatrix) -> dict[str, Any]:
    return {"states": len(matrix.answers), "answered": matrix.answered_count}
