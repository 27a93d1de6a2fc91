"""The reference values of the FESTO line, from Python and from the command line."""

import json

import pytest
from click.testing import CliRunner

import umlrl
from umlrl.cli import main
from umlrl.runtime.policies.policy import UnknownStateError
from umlrl.runtime.solver import solve, solve_graph

NAMES = ("dm1.Status", "dm2.Status", "line.mode", "line.np", "line.p")
REFERENCE_VALUES = [
    (("broken", "idle", "Light1", 3, 6), 7.945002, {"dm2.start()"}),
    (("running", "broken", "High", 9, 2), 4.415290, {"line.p.increase()"}),
    (("idle", "idle", "Stopped", 8, 3), 4.193299, {"dm1.start()", "dm2.start()"}),
]
STATE = [
    f"--state={name}={value}" for name, value in zip(NAMES, REFERENCE_VALUES[0][0], strict=True)
]


@pytest.fixture
def run_command(models, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model = str(models / "festo" / "festo.use")
    return lambda name, *options: CliRunner().invoke(main, [name, model, *options])


@pytest.mark.parametrize("file", ["festo.use", "festo.xmi"])
def test_festo_solution_matches_reference_values(models, file):
    solution = umlrl.solve(models / "festo" / file)
    assert (solution.n_states, solution.n_triggered, solution.n_pairs) == (4680, 4360, 23660)
    assert solution.mean_value == pytest.approx(7.146458, abs=1e-6)
    for values, value, actions in REFERENCE_VALUES:
        state = dict(zip(NAMES, values, strict=True))
        assert solution.value(state) == pytest.approx(value, abs=1e-6)
        assert solution.action(state) in actions


def test_solver_started_from_optimal_values_needs_one_sweep(festo):
    solution, messages = solve(festo), []
    restarted = solve_graph(festo, solution.graph, messages.append, solution.values)
    assert restarted.values == pytest.approx(solution.values, abs=1e-7)
    assert len(messages) == 1


def test_unreachable_or_invalid_state_raises(festo):
    solution = solve(festo.with_parameters({"line.failureChance": 0.0}))
    with pytest.raises(UnknownStateError, match=r"dm1\.Status = broken"):
        solution.value({"dm1.Status": "broken"})
    with pytest.raises(umlrl.ModelError, match=r"line\.np"):
        solution.action({"line.np": 13})


def test_solve_command_prints_reference_values(run_command):
    assert run_command("solve", *STATE).output.splitlines() == [
        "reachable states          4,680",
        "triggered states          4,360",
        "valid state-action pairs  23,660",
        "mean value of a start     7.146458",
        "value of the given state  7.945002",
        "best action               dm2.start()",
    ]
    unreliable = json.loads(
        run_command("solve", "--json", "--set", "line.failureChance=0.5").output
    )
    assert unreliable["states"] == 4680
    assert unreliable["mean_value"] != pytest.approx(7.146458, abs=0.1)


def test_simulate_follows_saved_optimal_policy(run_command):
    assert "at random" in run_command("simulate", "--steps", "1").output
    assert run_command("solve", "-o", "festo.policy").exit_code == 0
    trace = json.loads(run_command("simulate", "--json", *STATE).output)
    assert (trace["steps"][0]["action"], trace["ending"]) == ("dm2.start()", "success")
    assert run_command("simulate", "--seed=3").output == run_command("simulate", "--seed=3").output
    assert "at random" in run_command("simulate", "--random").output


@pytest.mark.parametrize(
    ("arguments", "code", "cause"),
    [
        (("solve", "--state", "line.n=3"), 1, "line.np"),
        (("solve", "--state", "line.np"), 2, "has no `=`"),
        (("solve", "--set", "line.failureChance=2"), 1, "Drill::fail"),
        (("solve", "-o", f"{__file__}/best.policy"), 1, "not a writable directory"),
        (("simulate", "--state", "line.mode=Hihg"), 1, "High"),
        (("simulate", "--policy", "none.policy"), 1, "none.policy"),
        (("simulate", "--random", "--policy", "none.policy"), 2, "not both"),
    ],
)
def test_invalid_arguments_are_named(run_command, arguments, code, cause):
    result = run_command(*arguments)
    assert (result.exit_code, result.stdout) == (code, "")
    assert cause in result.stderr
