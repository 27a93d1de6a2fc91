"""`asin`, `acos` and `atan` agree with `math` in the interpreter, in CPython and in the kernel."""

import math

import pytest

import umlrl

NAMES = ("asin", "acos", "atan")
ARGUMENTS = (-1.5, -1.0, -0.3, 0.0, 0.7, 1.0, 40.0)
UNDEFINED_REWARD = 99


def compute_expected(name, x):
    return getattr(math, name)(x) if name == "atan" or abs(x) <= 1 else None


@pytest.mark.parametrize("name", NAMES)
def test_interpreter_matches_math(name):
    session = umlrl.Session()
    for x in ARGUMENTS:
        assert session.evaluate(f"({x}).{name}()").value == compute_expected(name, x)


@pytest.mark.parametrize("compiled", [False, True])
def test_compiled_code_matches_math(model_file, compiled):
    queries = (
        f"@Reward() {name}Of() : Real = "
        f"let y = x.{name}() in if y.isDefined() then y else {UNDEFINED_REWARD} endif"
        for name in NAMES
    )
    path = model_file(f"""model M class A attributes x : Real init: 0
        operations halve() post: x = x@pre / 2 {" ".join(queries)} end""")
    env = umlrl.make(path, compiled=compiled)
    for x in ARGUMENTS:
        env.reset(seed=0, options={"state": {"a.x": x}})
        rewards = env.step("noAction")[4]["rewards"]
        for name in NAMES:
            expected = compute_expected(name, x)
            assert rewards.get(f"A::{name}Of", 0) == (
                UNDEFINED_REWARD if expected is None else expected
            )


def test_write_of_undefined_angle_makes_action_invalid(inline_model):
    plant = inline_model("""model M class A attributes x : Real init: 0
        operations aim() post: x = x@pre.acos() end""")
    assert plant.reset_to(a_x=-1.0).list_valid_actions() == ["noAction", "a.aim()"]
    assert plant.reset_to(a_x=1.5).list_valid_actions() == ["noAction"]
