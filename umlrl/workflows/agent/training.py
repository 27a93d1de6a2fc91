"""Train the adaptation agent: generate problems, imitate the search on them, then run DQN."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass
from functools import partial
from itertools import combinations

import numpy as np
from gymnasium.vector import SyncVectorEnv

from umlrl.runtime.deep.learners import make_learner
from umlrl.runtime.storage.arrays import BoolArray, IntArray
from umlrl.runtime.storage.errors import ModelError
from umlrl.runtime.storage.progress import ProgressCallback, ignore_progress
from umlrl.workflows.agent.environment import AdaptationEnv
from umlrl.workflows.agent.observations import (
    MAX_ACTION_COUNT,
    AdaptationObservation,
    TraversalEncoder,
    build_vocabulary,
    stack_observations,
)
from umlrl.workflows.agent.policy import AdaptationAgent, AdaptationQNetwork
from umlrl.workflows.case_base import CaseBase
from umlrl.workflows.graph import WorkflowGraph
from umlrl.workflows.library import OperandLibrary
from umlrl.workflows.problem import AdaptationProblem, Unadaptable, WorkflowEdit
from umlrl.workflows.search import find_optimal_edits
from umlrl.workflows.traversal import WorkflowTraversal

DEFAULT_PROBLEM_COUNT, DEFAULT_IMITATION_UPDATES, DEFAULT_DQN_STEPS = 500, 2500, 60_000
ENV_COUNT, VALIDATION_COUNT = 16, 10

DQN_RECIPE = {
    "rate": 2e-3,
    "rollout": 16,
    "updates": 8,
    "batch": 128,
    "capacity": 20_000,
    "gamma": 1.0,
    "lookahead": 2,
    "first_epsilon": 0.1,
    "epsilon": 0.03,
}
LEARNING_RATE_DECAY = 0.75
"""The factor on DQN's learning rate after each validation."""
RETURN_PER_LOGIT = 0.03

type SolvedProblem = tuple[AdaptationProblem, list[WorkflowEdit]]


@dataclass(frozen=True)
class AdapterTrainingResult:
    """The checkpoints and the validation score of one training run."""

    agent: AdaptationAgent
    """The checkpoint with the best validation score, which may be `pretrained`."""
    pretrained: AdaptationAgent
    last: AdaptationAgent
    problem_count: int
    solved_fraction: float
    """The fraction of the validation problems that `agent` solves."""


def generate_problems(
    cases: CaseBase, library: OperandLibrary, count: int, rng: np.random.Generator
) -> list[SolvedProblem]:
    """Return up to `count` problems that exclude one or two used resources, with optimal edits.

    A third of them start from the adapted workflow of another problem.
    """

    def iter_solved(graphs: Sequence[WorkflowGraph], limit: int) -> Iterator[SolvedProblem]:
        names = sorted(library.resources)
        exclusions = [*combinations(names, 1), *combinations(names, 2)]
        for index in rng.permutation(len(graphs) * len(exclusions))[: 20 * limit]:
            graph, excluded = graphs[index % len(graphs)], exclusions[index // len(graphs)]
            if limit and not graph.resources.isdisjoint(excluded):
                with suppress(Unadaptable):
                    problem = AdaptationProblem(graph, library, excluded)
                    yield problem, find_optimal_edits(problem)
                    limit -= 1

    solved = list(iter_solved([case.graph for case in cases.cases], count - count // 3))
    adapted = [WorkflowGraph(problem.apply_edits(edits)) for problem, edits in solved]
    return [*solved, *iter_solved(adapted, len(solved) // 2)]


def train_agent(
    cases: CaseBase,
    seed: int = 0,
    steps: int | None = None,
    problem_count: int = DEFAULT_PROBLEM_COUNT,
    imitation_updates: int = DEFAULT_IMITATION_UPDATES,
    progress: ProgressCallback[str] = ignore_progress,
) -> AdapterTrainingResult:
    """Train an agent by imitation of the search, followed by DQN.

    Args:
        cases: The case base from which problems are generated.
        seed: The seed for the problems, the initial weights and exploration.
        steps: The number of DQN environment steps; by default `DEFAULT_DQN_STEPS`.
        problem_count: The most problems to generate. A fifth are held out for validation.
        imitation_updates: The number of gradient updates before DQN.
        progress: Receives a description of the current phase.

    Raises:
        ModelError: No case can be adapted without any resource that it uses.
    """
    progress("generating problems")
    library, rng = OperandLibrary(cases.domain, cases.cases), np.random.default_rng(seed)
    solved_problems = generate_problems(cases, library, problem_count, rng)
    if not solved_problems:
        raise ModelError("There is nothing to learn: no case can avoid a resource that it uses.")
    vocabulary = build_vocabulary(library, (problem.graph for problem, _ in solved_problems))
    plans = {TraversalEncoder(problem, vocabulary): edits for problem, edits in solved_problems}
    validation_set = list(plans)[::5]
    training_set = [encoder for encoder in plans if encoder not in validation_set] or validation_set
    envs = SyncVectorEnv([partial(AdaptationEnv, training_set)] * ENV_COUNT)
    learner = make_learner(
        "dqn", envs, lambda _: AdaptationQNetwork(len(vocabulary)), seed, **DQN_RECIPE
    )
    assert isinstance(learner.actor, AdaptationQNetwork)
    agent = AdaptationAgent(learner.actor, vocabulary, cases.domain.model.name)

    progress("pre-training")
    demonstrations = _collect_demonstrations({encoder: plans[encoder] for encoder in training_set})
    learner.imitate(*demonstrations, imitation_updates)
    pretrained = best = deepcopy(agent)
    best_score = _evaluate_agent(best, validation_set)
    _rescale_outputs(learner.actor)
    learner.scale_learning_rate(0.25)
    steps = DEFAULT_DQN_STEPS if steps is None else steps
    while learner.steps < steps:
        progress(f"DQN: {learner.steps:,} of {steps:,} steps; the best solves {best_score[0]:.1%}")
        learner.learn(-(-steps // VALIDATION_COUNT))
        score = _evaluate_agent(agent, validation_set)
        learner.scale_learning_rate(LEARNING_RATE_DECAY)
        if score >= best_score:
            best, best_score = deepcopy(agent), score
    return AdapterTrainingResult(best, pretrained, agent, len(training_set), best_score[0])


def _rescale_outputs(network: AdaptationQNetwork) -> None:
    """Scale the imitation logits to the magnitude of returns, preserving their order."""
    for parameter in network.advantage.parameters():
        parameter.data *= RETURN_PER_LOGIT
    network.value.weight.data.zero_()
    network.value.bias.data.fill_(0.5)


def _collect_demonstrations(
    plans: dict[TraversalEncoder, list[WorkflowEdit]],
) -> tuple[AdaptationObservation, BoolArray, IntArray]:
    """Return the observations, action masks and action indices along each plan."""
    observations, masks, action_indices = [], [], []
    for encoder, plan in plans.items():
        traversal = WorkflowTraversal(encoder.problem)
        while not traversal.is_finished:
            actions, observation = encoder.get_observation(traversal)
            if (action := traversal.select_planned_action(plan, actions)) is None:
                break
            observations.append(observation)
            masks.append(np.arange(MAX_ACTION_COUNT) < len(actions))
            action_indices.append(actions.index(action))
            traversal.apply_action(action)
    return stack_observations(observations), np.array(masks), np.array(action_indices)


def _evaluate_agent(
    agent: AdaptationAgent, encoders: Sequence[TraversalEncoder]
) -> tuple[float, float]:
    """Return the fraction of problems solved, and the negated mean edit count of the solutions."""
    solutions = [edits for edits in agent.find_edits_batched(encoders) if edits is not None]
    return len(solutions) / len(encoders), -sum(map(len, solutions)) / max(len(solutions), 1)
