"""The public functions.

Most of them compile a model into a cache, and share these arguments:

- `path`: the model, as a USE, XMI or Ecore file;
- `instance`: a SOIL script or XMI file with the objects;
- `parameters`: values for `@Parameter` attributes, such as `{"line.failureChance": 0.1}`;
- `ocl`: a Complete OCL file with additional constraints;
- `estimates`: the result of `estimate`, or its file;
- `reach`, `avoid`: goals and failures to add, each a state's name or OCL, or a list of them.

Files that are not given are looked up next to the model. Invalid input raises `ModelError`, and a
model's warnings are issued as `ModelWarning`.
"""

import warnings
from collections.abc import Iterable, Mapping
from os import PathLike
from pathlib import Path
from typing import Any

from umlrl.frontend.readers.loader import read_model
from umlrl.frontend.session import ShellSession
from umlrl.ir.diagnostics import Diagnostic, Diagnostics, SourceLocation
from umlrl.pipeline.artifacts import Build, ModelSource
from umlrl.pipeline.build import build_model
from umlrl.runtime.agents import Settings
from umlrl.runtime.estimates import DEFAULT_EPISODE_COUNT, DEFAULT_ROUND_COUNT
from umlrl.runtime.storage.errors import ModelError, ModelWarning
from umlrl.runtime.storage.memory import pause_garbage_collection
from umlrl.runtime.storage.text import format_count
lazy from umlrl.advice.loader import Files, read_advice
lazy from umlrl.advice.weights import Advice
lazy from umlrl.codegen.packaging.loader import import_plant
lazy from umlrl.exports import exporter
lazy from umlrl.pipeline.rollout import check_event_rates
lazy from umlrl.runtime import agents, solver
lazy from umlrl.runtime.core.estimates import Estimates
lazy from umlrl.runtime.core.plant import Plant
lazy from umlrl.runtime.deployment import loading
lazy from umlrl.runtime.envs.environment import Environment
lazy from umlrl.runtime.envs.trace import SupportsAction
lazy from umlrl.runtime.envs.vector_environment import VectorEnvironment
lazy from umlrl.runtime.estimates.trainer import EstimateTrainer
lazy from umlrl.runtime.healing import healer
lazy from umlrl.runtime.healing.healer import Healing
lazy from umlrl.runtime.policies import evaluation
lazy from umlrl.runtime.policies.evaluation import Evaluation
lazy from umlrl.runtime.policies.policy import Policy
lazy from umlrl.runtime.solver.solution import Solution
lazy from umlrl.runtime.verification import verifier
lazy from umlrl.runtime.verification.findings import VerificationResult

File = str | PathLike[str]
Parameters = Mapping[str, Any] | None
Conditions = str | Iterable[str] | None


def make(
    path: File,
    instance: File | None = None,
    parameters: Parameters = None,
    *,
    ocl: File | None = None,
    reach: Conditions = None,
    avoid: Conditions = None,
    estimates: Estimates | File | None = None,
    **settings: Any,
) -> Environment:
    """Create a model's Gymnasium environment.

    Args:
        **settings: `horizon`, `shield`, `clock`, `compiled` and `render_mode`, as in `Environment`.
    """

    with pause_garbage_collection():
        plant = load_plant(
            path, instance, parameters, ocl=ocl, reach=reach, avoid=avoid, estimates=estimates
        )
        return Environment(plant, **settings)


def make_vec(
    path: File,
    num_envs: int,
    instance: File | None = None,
    parameters: Parameters = None,
    *,
    ocl: File | None = None,
    reach: Conditions = None,
    avoid: Conditions = None,
    estimates: Estimates | File | None = None,
    **settings: Any,
) -> VectorEnvironment:
    """Create a Gymnasium vector environment, whose copies of the plant step in one compiled loop.

    Args:
        num_envs: The number of copies.
        **settings: `horizon`, `shield`, `threads` and `autoreset_mode`, as in `VectorEnvironment`.
    """

    with pause_garbage_collection():
        plant = load_plant(
            path, instance, parameters, ocl=ocl, reach=reach, avoid=avoid, estimates=estimates
        )
        return VectorEnvironment(plant, num_envs, **settings)


def train(
    path: File,
    seed: int = 0,
    steps: int | None = None,
    instance: File | None = None,
    parameters: Parameters = None,
    *,
    ocl: File | None = None,
    reach: Conditions = None,
    avoid: Conditions = None,
    estimates: Estimates | File | None = None,
    advice: Files | None = None,
    uncertainty: float | None = None,
    **settings: Any,
) -> Policy:
    """Train a policy.

    Args:
        seed: The random seed.
        steps: The number of steps. By default, training stops when the policy no longer improves.
        advice: One advice file for each advisor.
        uncertainty: The uncertainty of advice lines that state none, from 0 to 1.
        **settings: The options of `umlrl train`, such as `agent`, `alpha`, `shield` and `warm`; and
            `start`, a state in which every episode starts.

    Returns:
        The policy. Its `training` attribute has the statistics of the run.

    Raises:
        ModelError: A setting is invalid, or does not apply to the agent.
    """

    if uncertainty is not None and not advice:
        raise ModelError("`uncertainty` applies to advice, but `advice` is not given.")
    build = _build(path, instance, ocl, reach, avoid, estimates)
    loaded_advice = _read_advice(build, advice, uncertainty) if advice else None
    return agents.train(
        _create_plant(build, parameters, estimates), seed, steps, advice=loaded_advice, **settings
    )


def solve(
    path: File,
    instance: File | None = None,
    parameters: Parameters = None,
    *,
    ocl: File | None = None,
    reach: Conditions = None,
    avoid: Conditions = None,
    estimates: Estimates | File | None = None,
    shield: bool = False,
) -> Solution:
    """Enumerate the reachable states, and compute their optimal values.

    Args:
        shield: Whether to mask the actions that risk an avoidable failure.

    Returns:
        The values, the optimal actions and the size of the state space.

    Raises:
        ModelError: The states cannot be enumerated, or there are too many.
    """

    plant = load_plant(
        path, instance, parameters, ocl=ocl, reach=reach, avoid=avoid, estimates=estimates
    )
    return solver.solve(plant.with_shield(shield))


def verify(
    path: File,
    policy: Policy | File | None = None,
    instance: File | None = None,
    parameters: Parameters = None,
    *,
    ocl: File | None = None,
    reach: Conditions = None,
    avoid: Conditions = None,
    estimates: Estimates | File | None = None,
    shield: bool = False,
) -> VerificationResult:
    """Find the hazards and unused parts of a model, and the controller's exact probabilities.

    Args:
        policy: A policy, or its file, for the controller to follow.
        shield: Whether to mask the actions that risk an avoidable failure.

    Returns:
        The findings, each with an example trace, and the outcome probabilities.

    Raises:
        ModelError: The states cannot be enumerated, or there are too many.
    """

    plant = load_plant(
        path, instance, parameters, ocl=ocl, reach=reach, avoid=avoid, estimates=estimates
    ).with_shield(shield)
    return verifier.verify(
        plant, None if policy is None else _require_policy(_bind_policy(policy, plant))
    )


def export(
    path: File,
    to: str,
    policy: SupportsAction | File | None = None,
    instance: File | None = None,
    parameters: Parameters = None,
    *,
    ocl: File | None = None,
    reach: Conditions = None,
    avoid: Conditions = None,
    estimates: Estimates | File | None = None,
    shield: bool = False,
    within: float = 1,
    seed: int = 0,
) -> str:
    """Export the controller as rules or as code that runs without umlrl.

    Args:
        to: The format: "ocl", "python", "c", "st" or "soil".
        policy: A policy file, or any object with `action(state)`, for the controller to follow.
        shield: Whether to mask the actions that risk an avoidable failure.
        within: The percentage of value that may be lost in return for fewer OCL rules.
        seed: The random seed of the episode in a SOIL script.

    Returns:
        The text of the exported file.

    Raises:
        ModelError: The model has unconfirmed assumptions, a stale policy performs too poorly, or
            the states cannot be enumerated and `policy` has no table.
    """

    if not 0 <= within <= 100:
        raise ModelError(f"within can't be {within!r}: it is a percentage, from 0 to 100.")
    build = _build(path, instance, ocl, reach, avoid, estimates)
    plant = _create_plant(build, parameters, estimates).with_shield(shield)
    bound_policy = _bind_policy(policy, plant)
    return exporter.export_policy(
        build, plant, to, bound_policy, seed=seed, within=within / 100
    ).text


def estimate(
    path: File,
    rounds: int = DEFAULT_ROUND_COUNT,
    episodes: int = DEFAULT_EPISODE_COUNT,
    instance: File | None = None,
    parameters: Parameters = None,
    *,
    ocl: File | None = None,
    reach: Conditions = None,
    avoid: Conditions = None,
    policy: SupportsAction | File | None = None,
    estimator: Any = None,
    seed: int = 0,
) -> Estimates:
    """Train a model's `@Estimate` queries on simulated episodes.

    Args:
        rounds: The number of rounds. Each one simulates with the estimates of the previous round.
        episodes: The number of episodes in a round.
        policy: The policy that acts in the episodes, or its file. By default, actions are random.
        estimator: A scikit-learn style estimator, or a dict of them by query name.
        seed: The random seed.

    Returns:
        The estimates, to `save` or to pass as `estimates`.

    Raises:
        ModelError: The model has no `@Estimate` query, or `estimator` cannot be fitted.
    """

    plant = load_plant(
        path, instance, parameters, ocl=ocl, reach=reach, avoid=avoid, estimates=Estimates()
    )
    bound_policy = _bind_policy(policy, plant)
    plant = bound_policy.plant if isinstance(bound_policy, Policy) else plant
    *_, last_round = EstimateTrainer(plant, seed, estimator, bound_policy).run_rounds(
        rounds, episodes
    )
    return last_round.estimates


def evaluate(policy: Policy, episodes: int = 10_000, seed: int = 0) -> Evaluation:
    """Run `policy` for a number of `episodes`, starting from the random `seed`.

    Returns:
        The mean results, each with a 95% confidence interval.

    Raises:
        TypeError: `policy` is not a `Policy`.
    """

    settings = Settings(seed=seed, episodes=episodes)
    return evaluation.evaluate(
        _require_policy(policy), settings.episodes or episodes, settings.seed
    )


def heal(policy: Policy, parameters: Mapping[str, Any], **settings: Any) -> Healing:
    """Test whether new parameter values degrade `policy`, and retrain it if they do.

    Args:
        parameters: The new values of `@Parameter` attributes.
        **settings: `goal`, `episodes`, `false_alarms`, `force`, `seed` and `treatment`.

    Returns:
        The outcome, the returns before and after, and the policy to use.

    Raises:
        TypeError: `policy` is not a `Policy`.
    """

    policy = _require_policy(policy)
    return healer.heal(policy, policy.plant.with_parameters(parameters), **settings)


def load_policy(
    file: File,
    path: File,
    instance: File | None = None,
    parameters: Parameters = None,
    *,
    ocl: File | None = None,
    reach: Conditions = None,
    avoid: Conditions = None,
    estimates: Estimates | File | None = None,
    shield: bool = False,
) -> Policy:
    """Read the policy in `file`, for the model at `path`.

    Returns:
        The policy. Its `plant` has the shield and the parameter values of its training, unless
        `parameters` or an edit of the model overrides them. A stale policy issues a `ModelWarning`.

    Raises:
        ModelError: `file` is missing or damaged, or its variables or actions do not fit the model.
    """

    plant = load_plant(
        path, instance, parameters, ocl=ocl, reach=reach, avoid=avoid, estimates=estimates
    )
    return loading.load_policy(file, plant.with_shield(shield))


def load_advice(
    files: Files,
    path: File,
    instance: File | None = None,
    *,
    ocl: File | None = None,
    reach: Conditions = None,
    avoid: Conditions = None,
    uncertainty: float | None = None,
) -> Advice:
    """Read advice on the model at `path`, for a trainer's `advise` method.

    Args:
        files: One advice file for each advisor.
        uncertainty: The uncertainty of lines that state none, from 0 to 1.
    """
    return _read_advice(_build(path, instance, ocl, reach, avoid), files, uncertainty)


def load_plant(
    path: File,
    instance: File | None = None,
    parameters: Parameters = None,
    *,
    ocl: File | None = None,
    reach: Conditions = None,
    avoid: Conditions = None,
    estimates: Estimates | File | None = None,
) -> Plant:
    """Compile a model to the `Plant` that environments, trainers, studies and the solver run."""
    return _create_plant(
        _build(path, instance, ocl, reach, avoid, estimates), parameters, estimates
    )


class Session(ShellSession):
    """An empty system state of a model, or of none, in which to execute SOIL and evaluate OCL."""

    def __init__(self, path: File | None = None, *, ocl: File | None = None) -> None:
        diagnostics = Diagnostics()
        model = None if path is None else read_model(Path(path), diagnostics, _to_path(ocl))
        _report_diagnostics(diagnostics)
        super().__init__(model)


def _build(
    path: File,
    instance: File | None,
    ocl: File | None,
    reach: Conditions,
    avoid: Conditions,
    estimates: Estimates | File | None = None,
) -> Build:
    files = Path(path), _to_path(instance), _to_path(ocl)
    build = build_model(ModelSource(*files, estimates is None, _to_tuple(reach), _to_tuple(avoid)))
    _report_diagnostics(build.diagnostics)
    if records := build.assumption_records:
        message = f"the model runs with {format_count(len(records), 'unconfirmed assumption')}"
        hint = "`umlrl check` lists them, and `umlrl init` confirms them."
        _warn(
            Diagnostic("warning", message, SourceLocation(records[0].file, records[0].line), hint)
        )
    return build


def _to_tuple(conditions: Conditions) -> tuple[str, ...]:
    return (conditions,) if isinstance(conditions, str) else tuple(conditions or ())


def _to_path(file: File | None) -> Path | None:
    return Path(file) if file else None


def _report_diagnostics(diagnostics: Diagnostics) -> None:
    diagnostics.raise_errors()
    for diagnostic in diagnostics:
        if diagnostic.severity == "warning":
            _warn(diagnostic)


def _warn(diagnostic: Diagnostic) -> None:
    """Issue the warning at the model's source line, which is more useful than a line of Python."""
    text = f"{diagnostic.message}. {diagnostic.hint}".rstrip()
    warnings.warn_explicit(text, ModelWarning, diagnostic.location.file, diagnostic.location.line)


def _create_plant(
    build: Build, parameters: Parameters, estimates: Estimates | File | None
) -> Plant:

    plant = import_plant(build.get_compilation())
    plant = plant if estimates is None else plant.with_estimates(estimates)
    plant = plant.with_parameters(parameters)
    check_event_rates(plant, build.get_compilation().spec, diagnostics := Diagnostics())
    _report_diagnostics(diagnostics)
    return plant


def _read_advice(build: Build, files: Files, uncertainty: float | None) -> Advice:

    return read_advice(build.get_compilation().spec, files, uncertainty, _warn)


def _bind_policy(policy: Any, plant: Plant) -> Any:
    """Return `policy`, which may be an object, a file or None, bound to `plant`."""

    if isinstance(policy, Policy):
        policy = policy.with_plant(plant)
        policy.warn_if_stale()
    return loading.load_policy(policy, plant) if isinstance(policy, str | PathLike) else policy


def _require_policy(policy: Any) -> Policy:

    if not isinstance(policy, Policy):
        raise TypeError(
            f"{policy!r} is not a policy: use the result of train, load_policy or Solution.policy"
        )
    return policy
