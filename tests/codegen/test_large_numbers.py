"""Above 2**53, CPython, the kernel and the interpreter all round an Integer that meets a Real."""

import os
import random
import re

import pytest
from paths import SAFETY_CASES

import umlrl

MIXED_MODEL = SAFETY_CASES / "mixed.use"
SEEDS = range(int(os.environ.get("UMLRL_TEST_SEEDS", 3)))

# I, R and B are an Integer, a Real and a Boolean; N is either kind of number.
LEAVES = {
    "I": ["i", "j", "i", "j", "3", "9007199254740993"],
    "R": ["x", "x", "0.5", "9007199254740992.0", "(let r : Real = i in r)"],
}
FORMS = {
    "I": [
        *("(I div 2 + I div 2)", "(I div 2 - I div 2)", "I.mod(I)", "I.min(I)", "I.max(I)"),
        *("I.abs()", "(- I)", "I.floor()", "I.round()", "if B then I else I endif"),
        *(f"R.min(4e18).max(-4e18).{name}()" for name in ("floor", "round", "ceil")),
        *("Set{N, N, R}->size()", "Sequence{I, I}->count(R)", "Sequence{I, I}->indexOf(R)"),
        *("Set{i, j}->including(R)->size()", "(let s : Set(Real) = Set{i, j} in s->size())"),
    ],
    "R": [
        *("(N / N)", "(I / I)", "(R + N)", "(N - R)", "(R * N)", "R.min(N)", "I.max(R)"),
        *("I.pow(2)", "I.pow(1)", "I.sqrt()", "R.abs()", "(- R)", "if B then I else R endif"),
        *("Sequence{I, I, R}->sum()", "Bag{I, R}->max()", "Set{R, I}->min()"),
        "Sequence{I, I}->iterate(item; total : Real = 0 | total + item)",
    ],
    "B": [
        *(f"(I {sign} R)" for sign in ("<", "<=", ">", ">=", "=", "<>")),
        *("(R < I)", "(R >= I)", "(I < I)", "(R <= R)", "(x > i and x > j)"),
        *("Set{I, I}->includes(R)", "Set{R}->includesAll(Set{I})", "(Set{i, j} = Set{R})"),
        "(Tuple{a = I, b = I} = Tuple{a = R, b = I})",
    ],
}


def generate_expression(rng, kind, depth):
    kind = rng.choice("IR") if kind == "N" else kind
    form = rng.choice(LEAVES[kind] if depth <= 0 and kind in LEAVES else FORMS[kind])
    return re.sub(r"\b[IRBN]\b", lambda match: generate_expression(rng, match[0], depth - 1), form)


def generate_query(rng):
    """Return a Real expression that keeps every bit of a random expression's value."""
    kind = rng.choice("IRB")
    text = generate_expression(rng, kind, rng.randint(1, 2))
    checksum = {"I": "v.mod(1000003)", "R": "v", "B": "if v then 1 else 0 endif"}[kind]
    return f"let v = {text} in if v.oclIsUndefined() then -0.25 else {checksum} endif"


@pytest.mark.parametrize("seed", SEEDS)
def test_random_expressions_are_bit_identical(model_file, seed):
    rng = random.Random(seed)
    queries = [generate_query(rng) for _ in range(40 if seed == 0 else 100)]
    operations = "\n".join(f"@Reward() q{n}() : Real = {text}" for n, text in enumerate(queries))
    path = model_file(f"""
        model Large class A
        attributes i : Integer init: 1  j : Integer init: 1  x : Real init: 1
        operations swap() begin self.i := self.j; self.j := 1; self.x := self.x / 2 end
        {operations} end""")
    modes = (False, True) if seed == 0 or "UMLRL_TEST_NUMBA" in os.environ else (False,)
    envs = [umlrl.make(path, compiled=compiled) for compiled in modes]
    session = umlrl.Session(path)
    session.execute("a := new A('a')")
    for _ in range(20):
        base = rng.choice([2**53, 2**53, -(2**53), 2**54, 2**62, 10**17])
        i, j, x = (base + rng.randint(-3, 3) for _ in range(3))
        session.execute(f"a.i := {i}; a.j := {j}; a.x := {x}.0")
        for env in envs:
            env.reset(seed=0, options={"state": {"a.i": i, "a.j": j, "a.x": float(x)}})
            rewards = env.step("noAction")[4]["rewards"]
            for index, text in enumerate(queries):
                expected = session.evaluate(f"a.q{index}()").value
                assert rewards.get(f"A::q{index}", 0) == expected, (text, i, j, x)


@pytest.mark.parametrize("compiled", [False, True])
def test_mixed_model_rounds_integer_operands(compiled):
    env = umlrl.make(MIXED_MODEL, compiled=compiled)
    env.reset(seed=0)
    for offset in range(1, 10):
        observation, _, _, _, info = env.step("a.up()")
        rounded = float(2**53 - 2 + offset)
        assert info["rewards"].get("A::big", 0) == (0.5 if offset > 3 else 0)
        assert info["rewards"].get("A::third", 0) == abs(rounded / 3 - 3002399751580330) / 10
        assert observation[0] == pytest.approx(offset / 9)
        if info["is_success"]:
            env.reset(options={"state": env.state | {"a.n": 2**53 + 6}})
            assert env.step("a.up()")[0][0] == pytest.approx(1)
            break
    assert offset == 7


def test_range_check_accounts_for_rounding(inline_model):
    plant = inline_model("""
        model Rounded class A attributes
          @Range(min="0", max="9007199254740995") n : Integer init: 9007199254740995
          @Range(min="0", max="9007199254740995") copy : Integer init: 0
        operations
          down() post: n = n@pre - 1
          convert() post: copy = (n / 1).floor()
        end""")
    assert "a.convert()" not in plant.reset_to().list_valid_actions()
    plant.step("a.down()")
    assert "a.convert()" in plant.list_valid_actions()
