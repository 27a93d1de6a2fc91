"""The compilable subset of Python has the same semantics compiled as in CPython."""

import math
import random

import numpy as np
import pytest

from umlrl.runtime.core.buffers import Float64Buffer, Int64Buffer, get_buffer
from umlrl.runtime.core.stepper import KERNEL_ERROR
from umlrl.runtime.core.support import arithmetic
from umlrl.runtime.core.support.runtime_errors import KernelError
from umlrl.runtime.jit.loader import load_function
from umlrl.runtime.jit.structs import StructView

PRIMES = [2, 3, 5, 7]
HALVES = [0.5, 1.5]


class Results:
    x: float
    y: float
    ints: Int64Buffer
    floats: Float64Buffer

    def __init__(self, x=0.0, y=0.0):
        self.x, self.y = x, y
        self.ints, self.floats = get_buffer(np.zeros(16, np.int64)), get_buffer(np.zeros(16))


def is_even(n: int) -> bool:
    return n == 0 or is_odd(n - 1)


def is_odd(n: int) -> bool:
    return n != 0 and is_even(n - 1)


def divide_by_two(x: float) -> float:
    return x / 2


def apply_operations(r: Results, a: int, b: int) -> int:
    p, q = a < 0, b < 0
    r.ints[0], r.ints[1] = arithmetic.div(a, b), arithmetic.mod(a, b)
    r.ints[2] = a // b + a % b if b else a >> 3
    r.ints[3] = min(a, b, 4) - max(a, p) + abs(b)
    r.ints[4] = p + q - (p != q) * 2 + (p < q) - p * -q
    r.ints[5] = (p & q) + (p | q) + (p ^ q) + (not a) + bool(b) + int(p)
    r.ints[6] = PRIMES[a % 4] + PRIMES[p] + (a or b) + (p and b)
    r.ints[7] = odd if (odd := is_odd(abs(a))) or is_even(abs(b)) else 9
    r.ints[8] = -5 <= a < b <= 5
    for i in range(a, b, 3 if q else -2):
        r.ints[9] += i
    r.ints[10] = (r.x < r.y) + 2 * (r.x >= a) + 4 * (r.x != r.y) + 8 * arithmetic.is_close(r.x, r.y)
    r.floats[0], r.floats[1] = min(r.x, r.y), max(r.x, r.y)
    r.floats[2] = divide_by_two(a) + HALVES[q] + float(p) + (r.x if p else b)
    r.floats[3], r.floats[4] = arithmetic.divide_reals(r.x, r.y), arithmetic.power(r.x, r.y)
    r.floats[5], r.floats[6] = arithmetic.exp(r.x), arithmetic.log(r.x)
    r.floats[7] = math.cos(a) + arithmetic.sqrt(r.y)
    if math.isfinite(r.x):
        r.ints[11] = int(r.x) + math.floor(r.x) + math.ceil(r.x)
        r.floats[8] = r.x % 1.5 + abs(r.x) * -r.x + arithmetic.sin(r.x) + arithmetic.cos(r.x)
    return a


def test_compiled_operations_agree_with_cpython():
    function, rng = load_function(None, apply_operations), random.Random(0)
    reals = [0.0, 1.0, -2.0, 0.5, math.nan, math.inf]
    for _ in range(2000):
        a, b = rng.randint(-9, 9), rng.randint(-9, 9)
        x, y = (rng.choice([*reals, rng.uniform(-9, 9), rng.uniform(-9, 9)]) for _ in range(2))
        expected, actual = Results(x, y), Results(x, y)
        view = StructView(Results, actual)
        assert function.call(view.address, a, b) == apply_operations(expected, a, b)
        assert actual.ints.tolist() == expected.ints.tolist(), (a, b, x, y)
        np.testing.assert_array_equal(actual.floats, expected.floats, str((a, b, x, y)))


@pytest.mark.parametrize("name", ["sin", "cos"])
def test_taylor_series_are_within_one_ulp_of_libm(name):
    for x in np.random.default_rng(0).uniform(-0.7, 0.7, 20_000).tolist():
        expected = getattr(math, name)(x)
        assert abs(getattr(arithmetic, name)(x) - expected) <= math.ulp(expected)


def count_down(r: Results, n: int) -> int:
    if n == 2:
        raise KernelError
    r.ints[0] += 1
    result = count_down(r, n - 1) if n else 0
    r.ints[1] += 1
    return result


@pytest.mark.parametrize(("n", "result", "counts"), [(1, 0, [2, 2]), (5, KERNEL_ERROR, [3, 0])])
def test_kernel_error_unwinds_every_call(n, result, counts):
    results = Results()
    view = StructView(Results, results)
    assert load_function(None, count_down).call(view.address, n) == result
    assert results.ints[:2].tolist() == counts
