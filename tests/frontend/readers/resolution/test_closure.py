"""Guards and behaviors that use undeclared names, run as generated code."""

import itertools
import random

import pytest
from frontend.readers.samples import (
    build_attribute,
    build_element,
    build_opaque,
    build_region,
    build_state,
    build_transition,
    build_xmi,
)

import umlrl
from umlrl.pipeline.artifacts import ModelSource
from umlrl.pipeline.build import build_model


@pytest.fixture
def write_model(tmp_path):
    """Write a class `Oven` with the states `Off` and `On`, and return the file's path."""

    def write(transitions, features="", marks=None, siblings=""):
        states = build_region("Off", build_state("Off") + build_state("On") + "".join(transitions))
        machine = f'<ownedBehavior xmi:type="uml:StateMachine" name="Mode">{states}</ownedBehavior>'
        path = tmp_path / "oven.xmi"
        path.write_text(build_xmi(build_element("Class", "Oven", features + machine) + siblings))
        if marks is not None:
            path.with_suffix(".marks.toml").write_text(marks)
        return path

    return write


def build_self_loop(trigger, guard="", effect=""):
    return build_transition("Off", "Off", trigger, guard, effect)


def build_operation(name, content=""):
    return f'<ownedOperation xmi:id="{name}" name="{name}">{content}</ownedOperation>'


def make_env(path):
    env = umlrl.make(path, compiled=False)
    env.reset(seed=0)
    return env


def get_assumptions(path):
    result = build_model(ModelSource(path))
    assert not result.diagnostics.errors, "\n".join(map(str, result.diagnostics.errors))
    return {
        assumption.element.removeprefix("Oven::"): assumption.kind
        for assumption in result.assumptions
    }


def get_valid_actions(env, **values):
    env.state = {f"oven.{name}": value for name, value in values.items()}
    valid = itertools.compress(env.action_names, env.action_masks())
    return {name.removeprefix("oven.").removesuffix("()") for name in valid} - {"noAction"}


def sample_values(env, name):
    values = set()
    for _ in range(80):
        env.step("noAction")
        values.add(env.state[f"oven.{name}"])
    return values


@pytest.mark.parametrize(
    ("effect", "expected"),
    [
        ("ovenOn();", ["ovenOn()"]),
        ("fanOn(); this->heat(HIGH, 2)", ["fanOn()", "heat(HIGH, 2)"]),
        ("stop_timer\rreset_timer", ["stop_timer()", "reset_timer()"]),
        ('log("a; b"); // done; really', ['log("a; b")']),
        ("switch the light on, then wait", ["switch the light on, then wait"]),
        ("while (busy) { blink(); } beep();", ["while (busy) { blink(); }", "beep()"]),
        ("if (n > 0) beep(); else { flash(); }", ["flash()"]),
        ("IF n = 0 THEN beep(); ELSE flash(); END_IF; horn()", ["beep()", "horn()"]),
        ("go();", ["go()"]),
        ("lamp.on(x: 1) ^ other", ["lamp.on(x: 1) ^ other"]),
    ],
)
def test_undefined_calls_are_outputs_in_order(write_model, effect, expected):
    features = build_attribute("n", content='<defaultValue xmi:type="uml:LiteralInteger"/>')
    env = make_env(write_model([build_transition("Off", "On", "go", effect=effect)], features))
    assert env.step("oven.go()")[4]["outputs"] == tuple(f"oven.{name}" for name in expected)
    assert env.state == {"oven.Mode": "On"}
    assert env.step("noAction")[4]["outputs"] == ()


def test_translatable_statements_run_between_outputs(write_model):
    path = write_model(
        [build_self_loop("go", effect="n += 2; beep(&n); n *= 3")], build_attribute("n")
    )
    env = make_env(path)
    assert env.step("oven.go()")[4]["outputs"] == ("oven.beep(&n)",)
    assert env.state["oven.n"] == 6


def test_declared_operation_without_body_is_output_not_action(write_model):
    path = write_model([build_self_loop("go", effect="heat();")], build_operation("heat"))
    env = make_env(path)
    assert env.action_names == ["noAction", "oven.go()"]
    assert env.step("oven.go()")[4]["outputs"] == ("oven.heat()",)


@pytest.mark.parametrize(
    ("guards", "expected"),
    [
        (["t > 5"], {5, 6}),
        (["5 > t()", "t() >= 20"], {4, 5, 19, 20}),
        (["t == 0", "t != 3"], {0, 1, 2, 3, 4}),
        (["t < -1.5", "t > 0.5"], {-2.5, -0.5, 1.5}),
        (["t == AUTO", "t != Mode::MANUAL"], {"AUTO", "MANUAL"}),
        (["t == AUTO"], {"AUTO", "other"}),
        (["!t"], {False, True}),
    ],
)
def test_input_takes_values_on_each_side_of_its_constants(write_model, guards, expected):
    path = write_model([build_self_loop(f"e{index}", guard) for index, guard in enumerate(guards)])
    assert get_assumptions(path) == {"t": "input"}
    assert sample_values(make_env(path), "t") == expected


def test_tabular_agent_distinguishes_real_input_values(write_model):
    path = write_model(
        [
            build_transition("Off", "On", "go", "t > 0.1 && t < 0.2"),
            build_self_loop("wait", "t > 7"),
        ]
    )
    policy = umlrl.train(path, reach="On")
    assert policy.action({"oven.Mode": "Off", "oven.t": 0.15}) == "oven.go()"
    assert umlrl.evaluate(policy, 200).invalid_steps == 0


@pytest.mark.parametrize(
    ("guard", "negation", "name"),
    [
        ("door is open", "door is not open", "door is open"),
        ("door is open", "NOT (door is open)", "door is open"),
        ("level < limit", "level>=limit", "level < limit"),
        ('mode == "auto"', '(mode != "auto")', 'mode == "auto"'),
        ("flags[2] & MASK", "!(flags[2] & MASK)", "flags[2] & MASK"),
        ("invalid", "not invalid", "invalid"),
    ],
)
def test_predicate_and_its_negation_share_one_input(write_model, guard, negation, name):
    path = write_model([build_self_loop("yes", guard), build_self_loop("no", negation)])
    assert get_assumptions(path) == {name: "input"}
    env = make_env(path)
    assert get_valid_actions(env, **{name: True}) == {"yes"}
    assert get_valid_actions(env, **{name: False}) == {"no"}


def test_counter_is_inferred_with_range_past_its_limit(write_model):
    transitions = [
        build_self_loop("add", effect="count++"),
        build_transition("Off", "On", "go", "count > 2", "count := 0"),
    ]
    path = write_model(transitions)
    assert get_assumptions(path) == {"count": "attribute"}
    env, counts = make_env(path), []
    for _ in range(4):
        counts.append(env.state["oven.count"])
        assert ("go" in get_valid_actions(env)) == (counts[-1] > 2)
        env.step("oven.add()")
    assert [*counts, env.state["oven.count"]] == [0, 1, 2, 3, 3]
    env.step("oven.go()")
    assert env.state["oven.count"] == 0


def test_assigned_call_result_is_input_with_the_targets_constants(write_model):
    transitions = [
        build_self_loop("test", effect="uint8_t status = selfTest();"),
        build_self_loop("go", "status == 7"),
    ]
    path = write_model(transitions)
    assert get_assumptions(path) == {"status": "attribute", "selfTest": "input"}
    env = make_env(path)
    assert get_valid_actions(env, selfTest=7) == {"test"}
    env.step("oven.test()")
    assert get_valid_actions(env) == {"test", "go"}


def test_declared_attribute_that_nothing_sets_is_input(write_model):
    features = build_attribute("hot", "Boolean") + build_attribute("level")
    features += build_attribute(
        "limit", content='<defaultValue xmi:type="uml:LiteralInteger" value="8"/>'
    )
    path = write_model([build_transition("Off", "On", "go", "hot && level > limit")], features)
    assert get_assumptions(path) == {"hot": "input", "level": "input"}
    assert sample_values(make_env(path), "level") >= {8, 9}


@pytest.mark.parametrize(
    "text", ["presure > 1", "Pressure > 1", "ok && perssure > 1", "pressure2x"]
)
def test_misspelled_name_is_error(write_model, text):
    path = write_model(
        [build_self_loop("go", text)], build_attribute("pressure") + build_attribute("pressure2")
    )
    (error,) = build_model(ModelSource(path)).diagnostics.errors
    assert "Did you mean `pressure" in error.hint
    assert error.location.line


def test_undeclared_name_in_ocl_is_error(write_model):
    guard = f"<guard>{build_opaque('specification', 'level > 1', 'OCL')}</guard>"
    (error,) = build_model(
        ModelSource(write_model([build_transition("Off", "On", "go", content=guard)]))
    ).diagnostics.errors
    assert "unknown name `level`" in error.message


def test_structured_text_ignores_case_and_reads_qualifiers(write_model):
    transitions = [
        build_self_loop("set", "NOT done", "Set(Done); n := n + 5 MOD 3"),
        build_self_loop(
            "clear", "DONE AND n = 2", "IF n > 9 THEN n := 9 ELSIF n > 1 THEN N := NULL END_IF"
        ),
    ]
    env = make_env(
        write_model(transitions, build_attribute("Done", "Boolean") + build_attribute("n"))
    )
    env.step("oven.set()")
    assert (env.state["oven.Done"], env.state["oven.n"]) == (True, 2)
    env.step("oven.clear()")
    assert env.state["oven.n"] == 0


def test_prose_invariant_is_left_out_and_c_assignment_is_explained(write_model):
    rule = '<ownedRule xmi:type="uml:Constraint" name="Law">{}</ownedRule>'
    prose = rule.format(build_opaque("specification", "It must be safe."))
    assert get_assumptions(write_model([build_self_loop("go")], prose)) == {
        "It must be safe.": "omission"
    }
    in_c = build_attribute("n") + rule.format(build_opaque("specification", "n = 2 * n", "C"))
    (error,) = build_model(
        ModelSource(write_model([build_self_loop("go")], in_c))
    ).diagnostics.errors
    assert "to compare, write `==`" in error.message


def generate_guard(rng, depth=3):
    """Return a guard over undeclared names in mixed notations, and the same in Python."""
    if depth == 0 or rng.random() < 0.2:
        limit = rng.randrange(1, 4)
        return rng.choice(
            [
                ("ready", "ready"),
                ("this->isHot()", "isHot"),
                ("(lid is shut)", "shut"),
                (f"(timer.left() >= {limit})", f"(left >= {limit})"),
            ]
        )
    (left, left_code), (right, right_code) = (generate_guard(rng, depth - 1) for _ in range(2))
    word = rng.choice(["and", "or", "not"])
    spelling = rng.choice([word, word.upper(), {"and": "&&", "or": "||", "not": "!"}[word]])
    if word == "not":
        return f"({spelling} {left})", f"(not {left_code})"
    return f"({left} {spelling} {right})", f"({left_code} {word} {right_code})"


def test_random_open_guards_agree_with_python(write_model):
    rng = random.Random(15)
    guards = [generate_guard(rng) for _ in range(40)]
    env = make_env(
        write_model([build_self_loop(f"e{i}", text) for i, (text, _) in enumerate(guards)])
    )
    flags = [False, True]
    for ready, is_hot, shut, left in itertools.product(flags, flags, flags, range(4)):
        names = {"ready": ready, "isHot": is_hot, "shut": shut, "left": left}
        expected = {f"e{i}" for i, (_, code) in enumerate(guards) if eval(code, names)}
        inputs = {"ready": ready, "isHot": is_hot, "lid is shut": shut, "timer.left": left}
        assert get_valid_actions(env, **inputs) == expected


def test_operation_with_foreign_annotation_is_still_external(write_model):
    beep = build_operation("beep", "<ownedComment><body>@View()</body></ownedComment>")
    assert get_assumptions(write_model([build_self_loop("go", effect="beep();")], beep)) == {
        "beep": "output"
    }
