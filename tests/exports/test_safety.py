"""The exports of the safety cases."""

import json
import runpy

import pytest

import umlrl

RISKY_START = {"p.n": 0, "p.burst": False, "p.hot": False}


def load_export(name="controller.py"):
    return runpy.run_path(name)


def test_export_sheds_overload_with_or_without_greedy_policy(cli, case):
    path = case("overload").path
    cli("export", path, "-o", "controller.py")
    assert load_export()["decide"]({"feeder.load": 7}) == ("feeder.shedLoad()", "reconfiguring")
    cli("solve", path, "-o", "greedy.policy")
    output = cli("export", path, "--policy", "greedy.policy", "-o", "controller.py").output
    assert load_export()["action"]({"feeder.load": 7}) == "feeder.shedLoad()"
    assert "overrules the given policy in" in output


@pytest.mark.parametrize("form", ["python", "c", "st", "ocl", "soil"])
def test_heading_identifies_model_and_options(case, form):
    risky = case("risky")
    text = umlrl.export(risky.path, form, parameters={"p.cost": 1}, shield=True)
    heading = "\n".join(text.splitlines()[:12])
    for line in (f"Model hash: {risky.plant.model_hash}", "umlrl version: ", "Shield: on"):
        assert line in heading
    assert "It holds for p.cost = 1.0." in heading


def test_shield_option_changes_exported_action(cli, case):
    path = case("risky").path
    output = cli("export", path, "--set", "p.cost=5", "-o", "controller.py").output
    assert "It stops in 1 state." in output
    assert "It stops in 1 state." in load_export()["__doc__"]
    assert load_export()["action"](RISKY_START) == "p.fast()"
    cli("export", path, "--set", "p.cost=5", "--shield", "-o", "controller.py")
    assert load_export()["action"](RISKY_START) == "p.slow()"


def test_exported_policy_keeps_its_shield_and_parameters(cli, case):
    path = case("risky").path
    cli("train", path, "--shield", "--set", "p.cost=1", "-o", "shielded.policy")
    result = cli("export", path, "--policy", "shielded.policy", "-o", "controller.py", "--json")
    assert json.loads(result.stdout)["shield"]
    export = load_export()
    assert export["action"](RISKY_START) == "p.slow()"
    assert "Shield: on\nIt holds for p.cost = 1.0." in export["__doc__"]


@pytest.mark.parametrize("form", ["c", "soil"])
def test_stale_policy_is_rejected_after_harmful_edit(cli, case, tmp_path, form):
    text = case("risky").path.read_text()
    (path := tmp_path / "risky.use").write_text(text)
    cli("solve", path, "-o", "s.policy")
    path.write_text(text.replace("0.05", "0.9"))
    result = cli("export", path, "--policy", "s.policy", "--to", form)
    assert (result.exit_code, result.stdout) == (1, "")
    assert "It is refused" in result.stderr


def test_script_avoids_failure_after_episode_end(case):
    text = umlrl.export(case("after").path, "soil")
    assert text.count("!openter p slow()") == 3


def test_no_script_is_written_where_the_controller_stops(model_file):
    path = model_file("""@Task(until="horizon", start="instance") model M
        class A attributes on : Boolean init: false; whole : Boolean init: true
        operations toggle() post: on = not on@pre
          @Event() crack() post: not whole
        end
        constraints context A @Goal() inv: whole""")
    with pytest.raises(umlrl.ModelError, match="stops the plant after step 1"):
        umlrl.export(path, "soil")


def test_policy_that_only_violates_or_waits_is_not_exported(case):
    path = case("draw").path
    with pytest.raises(umlrl.ModelError, match="No state has an action"):
        umlrl.export(path, "c", umlrl.train(path, steps=2000))


def test_stale_table_is_measured_for_non_enumerable_model(case, tmp_path):
    text = case("tank").path.read_text()
    (path := tmp_path / "tank.use").write_text(text)
    umlrl.train(path, steps=20_000).save(policy_path := tmp_path / "tank.policy")
    path.write_text(text.replace("if open then level", "if open then -level"))
    with pytest.warns(umlrl.ModelWarning), pytest.raises(umlrl.ModelError, match="It is refused"):
        umlrl.export(path, "c", policy_path)


def test_table_export_stops_where_no_rollout_recovers(model_file, tmp_path):
    path = model_file("""@Task(start="instance", horizon="20") model M
        class A
        attributes
          @Range(min="0", max="1", edge="clip", bins="2") level : Real init: 0.5
          on : Boolean init: false
          broken : Boolean init: false
        operations
          start() pre: not broken post: on
          @Event(probability="0.2") fail() pre: not on post: broken
          @Event() @Draw(x="uniform(0.0, 1.0)") vary(x : Real) post: level = x
        end
        constraints context A @Goal() inv: on""")
    (tmp_path / "a.py").write_text(umlrl.export(path, "python", umlrl.train(path, steps=5000)))
    export, state = load_export(tmp_path / "a.py"), {"a.level": 0.7, "a.on": False}
    assert export["decide"](state | {"a.broken": False}) == ("a.start()", "reconfiguring")
    assert export["decide"](state | {"a.broken": True}) == (None, "stopped")
    assert "It stops in 2 states." in export["__doc__"]
