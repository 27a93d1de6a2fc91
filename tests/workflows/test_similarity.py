import random

import pytest
from workflows.builders import (
    build_bpmn,
    build_milling,
    build_production_line,
    build_recipe_task,
    build_task,
    build_transport,
)

from umlrl.workflows.bpmn import BpmnDocument
from umlrl.workflows.graph import DataNode
from umlrl.workflows.similarity import match_graphs
from umlrl.workflows.workflow import Workflow

TASKS = [
    build_task("burn", "ov_1", size="large"),
    build_task("burn", "ov_2", size="small"),
    build_transport("wt_1", "ov_1", "mm_1_initial"),
    build_transport("vgr_1", "ov_1", "dock"),
    build_milling("drill", 1, size=3),
    build_milling("drill", 2, size=3),
    build_recipe_task("Sign"),
]


def build_graph(domain, *body):
    return Workflow(BpmnDocument(build_bpmn(*body).encode(), "generated.bpmn"), domain).graph


def compute_similarity_by_brute_force(query, case, domain):
    """Score every partial mapping by the definition."""

    def get_node_class(node):
        return ("data", node.item) if isinstance(node, DataNode) else node.semantics.base_class

    def get_local_similarity(one, other):
        if isinstance(one, DataNode):
            return domain.get_state_similarity(one.item, one.state, other.state)
        return one.semantics.get_similarity(other.semantics)

    query_nodes, case_nodes = ([*graph.nodes, *graph.data] for graph in (query, case))
    query_edges, case_edges = (
        {*graph.flows, *graph.reads, *graph.writes} for graph in (query, case)
    )

    def get_best_total(mapping, rest):
        if rest:
            free = [
                node
                for node in case_nodes
                if get_node_class(node) == get_node_class(rest[0]) and node not in mapping.values()
            ]
            return max(
                get_best_total(mapping | {rest[0]: image}, rest[1:]) for image in (*free, None)
            )
        scores = {one: get_local_similarity(one, other) for one, other in mapping.items() if other}
        preserved = [
            (source, target)
            for source, target in query_edges
            if (mapping[source], mapping[target]) in case_edges
        ]
        return sum(scores.values()) + sum(
            (scores[source] + scores[target]) / 2 for source, target in preserved
        )

    return get_best_total({}, query_nodes) / (len(query_nodes) + len(query_edges))


def test_a_star_similarity_agrees_with_brute_force(cases):
    rng, inexact_count = random.Random(1), 0

    def generate_graph():
        if rng.random() < 0.25:
            return build_graph(
                cases.domain, ("exclusive", [rng.choice(TASKS)], [build_recipe_task("Sign")])
            )
        return build_graph(cases.domain, *rng.choices(TASKS, k=rng.randint(1, 3)))

    for _ in range(40):
        query, case = generate_graph(), generate_graph()
        expected = compute_similarity_by_brute_force(query, case, cases.domain)
        result, first = (
            match_graphs(query, case, cases.domain, pair_budget) for pair_budget in (10**9, 0)
        )
        assert result.is_exact and result.similarity == pytest.approx(expected)
        assert first.total - 1e-6 <= expected * first.query_size <= first.upper_bound + 1e-6
        inexact_count += not first.is_exact
    assert inexact_count > 10


def test_redundant_tasks_lower_only_the_symmetric_similarity(cases):
    outbound, inbound = (
        build_transport("wt_1", "ov_1", "mm_1_initial"),
        build_transport("wt_1", "mm_1_initial", "ov_1"),
    )
    body = [build_task("burn", "ov_1"), outbound]
    query = build_graph(cases.domain, *body)
    matches = [
        match_graphs(
            query,
            build_graph(cases.domain, *body, *[inbound, outbound] * detour_count),
            cases.domain,
        )
        for detour_count in range(3)
    ]
    assert matches[0].symmetric_similarity == pytest.approx(1)
    assert matches[1].similarity == pytest.approx(matches[2].similarity)
    assert (
        matches[0].symmetric_similarity
        > matches[1].symmetric_similarity
        > matches[2].symmetric_similarity
    )


def test_retrieval_puts_the_case_of_the_same_floor_first(cases, write_workflow):
    for floor, name in ((1, "first-floor.bpmn"), (2, "second-floor.bpmn")):
        query = Workflow.read_file(
            write_workflow(*build_production_line(floor, build_milling("deburr", floor))),
            cases.domain,
        )
        ranked = cases.retrieve_cases(query)
        assert [ranked[0][0].name, ranked[-1][0].name] == [name, "by-hand.bpmn"]
        assert ranked[0][1].is_exact
