"""Collect the contents of the report, and render them as one HTML page."""

from base64 import b64encode
from collections.abc import Callable
from functools import partial
from hashlib import sha256
from importlib.metadata import version
from pathlib import Path
from typing import Any

from markupsafe import Markup

from umlrl.analysis import description
from umlrl.codegen.packaging.templates import TEMPLATE_DIRECTORY, make_jinja_environment
from umlrl.exports.decision_matrix import read_decision_table
from umlrl.exports.rules.induction import DEFAULT_MAX_LOSS, induce_rules
from umlrl.exports.rules.terms import TermBuilder
from umlrl.pipeline.artifacts import Build
from umlrl.report.charts import LearningChart
from umlrl.report.class_diagram import draw_class_diagram
from umlrl.report.episodes import (
    build_episode_policy,
    can_halt,
    map_active_vertices,
    sample_episodes,
)
from umlrl.report.state_diagram import StateDiagram
from umlrl.runtime.agents import Settings, make_trainer
from umlrl.runtime.core.plant import Plant
from umlrl.runtime.decisions.table import DecisionTable, build_decision_table
from umlrl.runtime.policies.evaluation import evaluate
from umlrl.runtime.policies.intervals import IntervalEstimate
from umlrl.runtime.policies.policy import Policy
from umlrl.runtime.policies.statistics_tables import build_tables
from umlrl.runtime.solver.scoring import MAX_QUICK_NODES, score_against, solve_quickly
from umlrl.runtime.storage.errors import ModelError, StateSpaceTooLargeError
from umlrl.runtime.storage.files import validate_output_path
from umlrl.runtime.storage.progress import ProgressCallback, ignore_progress
from umlrl.runtime.storage.text import format_count
from umlrl.runtime.verification.findings import NO_STATISTICS_REASON
from umlrl.runtime.verification.verifier import verify
from umlrl.studies import Runner, tables
from umlrl.studies.comparison import LearnerComparison, compare_briefly
from umlrl.studies.metrics import derive_evaluation_seed
from umlrl.writers.ocl import format_use_ocl

MAX_MACHINES, MAX_SHOWN_RULES = 24, 200
MAX_STATISTICS_ROWS = 200
EVALUATED_EPISODES = 1000

_SIGNATURE = b'<meta name="generator" content="umlrl '


def render_report(
    build: Build,
    plant: Plant,
    policy: Policy | None = None,
    seed: int = 0,
    seeds: int | None = None,
    steps: int | None = None,
    runner: Runner | None = None,
    progress: ProgressCallback[str] = ignore_progress,
) -> str:
    """Return the HTML report on a model.

    Args:
        build: The compiled model.
        plant: Its plant, with any parameters and shield.
        policy: The policy to describe. By default it is the controller or, if the model cannot be
            solved quickly, a policy that is trained here.
        seed: The first seed of the learning curves and of the sampled episodes.
        seeds: The number of seeds for the learning curves. By default, as many as are quick.
        steps: The number of training steps for each curve. By default, as many as are quick.
        runner: Runs the training trials.
        progress: Receives a description of each phase.
    """
    compilation, given_policy = build.get_compilation(), policy
    spec, evaluation_seed = compilation.spec, derive_evaluation_seed(seed)
    progress("solving")
    solution = solve_quickly(plant)
    progress("learning")
    comparison = compare_briefly(plant, seed, seeds, steps, runner or Runner())
    progress("building the controller")
    table = _build_or_explain(lambda: build_decision_table(plant, policy)) if solution else None
    if given_policy is not None:
        origin, policy = "given", given_policy
    elif isinstance(table, DecisionTable):
        origin, policy = "controller", build_episode_policy(table)
    elif solution and plant.metadata.task.objective == "horizon":
        origin, policy = "optimal", solution.policy()
    else:
        origin, policy = "learned", _retrain_policy(plant, comparison)
    halts = given_policy is None and isinstance(table, DecisionTable) and can_halt(table)
    # The last percent of the optimal value takes most of the rules.
    max_loss = DEFAULT_MAX_LOSS if given_policy is None else 0.0
    rules = table
    if isinstance(table, DecisionTable):
        progress("finding the rules")
        read_matrix = partial(read_decision_table, compilation, table, given_policy is None)
        rules = _build_or_explain(lambda: induce_rules(TermBuilder(read_matrix()), max_loss)[0])
    is_verifiable = origin != "controller" and plant.metadata.task.objective != "horizon"
    verified_policy = policy if is_verifiable else None
    verification = _build_or_explain(
        lambda: verify(plant, verified_policy, solution, MAX_QUICK_NODES, progress)
    )
    progress("running the policy")
    machines = [
        StateDiagram(machine, f"m{index}")
        for index, machine in enumerate(spec.model.machines[:MAX_MACHINES])
    ]
    invariants = [invariant for cls in spec.model.classifiers for invariant in cls.invariants]
    summaries = description.build_summary_tables(spec)
    return _render_page(
        model=spec.model,
        files=sorted({path.name for path in build.files if path.exists()}),
        metadata=plant.metadata,
        parameters=plant.parameters,
        contents=build.format_summary(),
        warnings=[warning for warning in build.diagnostics if warning.severity == "warning"],
        assumptions=description.build_assumption_tables(plant.metadata),
        classes=draw_class_diagram(spec.model),
        machines={machine.name: machine.render_diagram() for machine in machines},
        invariants=[(invariant, format_use_ocl(invariant.condition)) for invariant in invariants],
        summaries=[summary for summary in summaries if summary.title != "Invariants"],
        comparison=comparison,
        chart=LearningChart(comparison),
        solution=solution,
        policy=policy,
        origin=origin,
        halts=halts,
        rules=rules,
        max_loss=max_loss,
        max_shown_rules=MAX_SHOWN_RULES,
        verification=verification,
        no_statistics_reason=NO_STATISTICS_REASON,
        score=score_against(policy, solution, evaluation_seed),
        evaluation=evaluate(policy, EVALUATED_EPISODES, evaluation_seed),
        data={
            "variables": [variable.name for variable in plant.metadata.variables],
            "episodes": sample_episodes(policy, seed, halts),
            "machines": map_active_vertices(spec, machines),
        },
    )


def validate_report_path(path: Path) -> None:
    """Raise ModelError if `path` is unwritable, or is an existing file other than a report."""
    validate_output_path(path, "a umlrl report", _is_report)


def _is_report(path: Path) -> bool:
    is_page = path.is_file() and path.suffix.lower() in (".html", ".htm")
    return is_page and (not path.stat().st_size or _SIGNATURE in path.read_bytes())


def _build_or_explain(build_section: Callable[[], Any]) -> Any:
    """Return the result of `build_section` or, if the model does not support it, the reason."""
    try:
        return build_section()
    except StateSpaceTooLargeError:
        return "It has too many states to enumerate for a report."
    except ModelError as error:
        return str(error)


def _retrain_policy(plant: Plant, comparison: LearnerComparison) -> Policy:
    """Train the policy at the end of the first learning curve again."""
    trainer = make_trainer(plant, Settings(seed=comparison.seeds[0]))
    trainer.run(comparison.marks[-1])
    return trainer.policy()


def _render_page(**context: Any) -> str:
    directory = TEMPLATE_DIRECTORY / "report"
    filters: dict[str, Callable[..., Any]] = {
        "counted": format_count,
        "statistics_tables": lambda statistics: build_tables(statistics, MAX_STATISTICS_ROWS),
        "interval": tables.format_interval,
        "plain": tables.format_option_value,
        "percent": lambda mean: tables.format_percentage(IntervalEstimate(mean, None, None)),
    }
    style, script = ((directory / name).read_text("utf-8") for name in ("style.css", "episode.js"))
    page = make_jinja_environment([directory], filters, autoescape=True).get_template("page.html")
    return page.render(
        context,
        version=version("umlrl"),
        style=Markup(style),
        script=Markup(script),
        script_hash=b64encode(sha256(script.encode()).digest()).decode(),
    )
