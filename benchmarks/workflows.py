"""Adapts the Trier factory's 16 workflows around one or two broken machines, in five ways.

The workflows are dealt into four folds. Each fold is held out in turn: the other twelve are the
case base, and all that the agent is trained on. A problem is a held-out workflow and one or two
machines, of which it uses at least one. It is solvable if exhaustive search finds a solution. A
solution counts once its BPMN has been written, read again and passed by every OCL rule.

    python benchmarks/workflows.py [SEED]
"""

import sys
import time
from collections import defaultdict
from functools import cache
from itertools import combinations
from pathlib import Path
from statistics import fmean

from timing import use_one_core

# NumPy and PyTorch size their thread pools on import, so the affinity must be set first.
# ruff: noqa: E402
use_one_core()

from umlrl.workflows import CaseBase
from umlrl.workflows.adaptation import build_checked_workflow
from umlrl.workflows.agent.training import train_agent
from umlrl.workflows.library import OperandLibrary
from umlrl.workflows.lookahead import StepLookahead
from umlrl.workflows.problem import (
    AdaptationProblem,
    Unadaptable,
)
from umlrl.workflows.search import find_optimal_edits
from umlrl.workflows.similarity import match_graphs
from umlrl.workflows.traversal import WorkflowTraversal

WORKFLOW_DIRECTORY = Path(__file__).parent.parent.parent / "shared" / "data" / "workflows"
FOLDS = 4
MAX_MATCH_EXPANSIONS = 300_000


def find_greedy_edits(problem):
    """Reach the next step in the fewest edits, add tasks only if necessary, and never backtrack."""
    traversal, distances = WorkflowTraversal(problem), StepLookahead(problem)

    def get_rank(action):
        estimate = distances.estimate_action(traversal, action)
        cost = sum(edit.cost for edit in action.edits)
        return (
            action.operation == "add",
            len(action.edits) + estimate.edit_count,
            estimate.distance,
            cost,
        )

    while not traversal.is_finished:
        if not (actions := [action for action in traversal.list_actions() if not action.violation]):
            return None
        traversal.apply_action(min(actions, key=get_rank))
    return traversal.edits


def find_exhaustive_edits(problem):
    try:
        return find_optimal_edits(problem)
    except Unadaptable:
        return None


def measure_methods(workflow, library, broken, methods):
    """Return each method's CPU seconds, and its edits and similarity if it found a solution."""

    @cache
    def get_similarity(data):
        return match_graphs(
            workflow.graph, adapted[data].graph, library.domain, MAX_MATCH_EXPANSIONS
        ).similarity

    adapted, outcomes = {}, {}
    for name, method in methods.items():
        start_time = time.process_time()
        problem = AdaptationProblem(workflow.graph, library, broken)
        edits = method(problem)
        outcomes[name] = {"seconds": time.process_time() - start_time}
        if edits is not None:
            result = build_checked_workflow(workflow, problem, problem.apply_edits(edits))
            adapted[result.document.data] = result
            outcomes[name] |= {
                "edits": len(edits),
                "similarity": get_similarity(result.document.data),
            }
    return outcomes


def main(seed=0):
    if not WORKFLOW_DIRECTORY.is_dir():
        sys.exit(f"Skipped: the workflows are not in {WORKFLOW_DIRECTORY}.")
    all_cases, rows, training_seconds = CaseBase.read(WORKFLOW_DIRECTORY), defaultdict(list), []
    machines, problems = sorted(OperandLibrary(all_cases.domain, all_cases.cases).resources), 0
    for fold in range(FOLDS):
        held_out = all_cases.cases[fold::FOLDS]
        cases = CaseBase(all_cases.domain, [c for c in all_cases.cases if c not in held_out])
        start_time = time.process_time()
        training = train_agent(cases, seed)
        training_seconds.append(time.process_time() - start_time)
        methods = {
            "Exhaustive search": find_exhaustive_edits,
            "Agent, as saved": training.agent.find_edits,
            "Agent, pre-trained only": training.pretrained.find_edits,
            "Agent, after all of DQN": training.last.find_edits,
            "Greedy rule": find_greedy_edits,
        }
        for workflow in held_out:
            library = OperandLibrary(cases.domain, [workflow, *cases.cases])
            used = {name for node in workflow.graph.nodes for name in node.semantics.resources}
            for broken in (*combinations(machines, 1), *combinations(machines, 2)):
                problems += not used.isdisjoint(broken)
                # This search also fills the caches of OCL's answers, for all methods alike.
                if used.isdisjoint(broken) or not find_exhaustive_edits(
                    AdaptationProblem(workflow.graph, library, broken)
                ):
                    continue
                outcomes = measure_methods(workflow, library, broken, methods)
                for name, outcome in outcomes.items():
                    fewest = outcomes["Exhaustive search"]["edits"]
                    rows[name].append(outcome | {"broken": len(broken), "fewest": fewest})
    solvable = len(rows["Exhaustive search"])
    print(f"{problems} problems, of which {solvable} are solvable.")
    print(f"Training takes {fmean(training_seconds):.0f} CPU seconds a fold.")
    print_results(rows)


def print_results(rows):
    print("\n| Method | Solved | One broken | Two broken | Similarity | Edits | Fewest | CPU ms |")
    print("| --- |" + " ---: |" * 7)
    for name, outcomes in rows.items():
        solved = [outcome for outcome in outcomes if "edits" in outcome]
        shares = (
            fmean("edits" in outcome for outcome in outcomes if outcome["broken"] in sizes)
            for sizes in ((1, 2), (1,), (2,))
        )
        cells = [
            name,
            *(f"{share:.1%}" for share in shares),
            f"{fmean(outcome['similarity'] for outcome in solved):.3f}",
            *(f"{fmean(outcome[key] for outcome in solved):.2f}" for key in ("edits", "fewest")),
            f"{1000 * fmean(outcome['seconds'] for outcome in outcomes):.1f}",
        ]
        print(f"| {' | '.join(cells)} |")
    print("\nSimilarity, edits and the fewest possible edits are means over what each one solved.")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
