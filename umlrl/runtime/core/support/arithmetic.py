"""Implement OCL's arithmetic where Python's or the processor's differs. Operands are defined.

The functions that are OCL operations have their OCL names.
"""

import math

from ..state import State
from ..variables import INT64_MAX, UNDEFINED
from .runtime_errors import ERROR_INTEGER_OVERFLOW, ERROR_REAL_OVERFLOW, raise_error

REAL_TOLERANCE = 1e-8
"""The difference below which two Reals are equal, as in USE."""


def add_checked(state: State, a: int, b: int) -> int:
    """Return `a + b`, or raise an error if that overflows."""
    if a > INT64_MAX - b if b > 0 else a < -INT64_MAX - b:
        raise_error(state, ERROR_INTEGER_OVERFLOW, 0.0)
    return a + b


def subtract_checked(state: State, a: int, b: int) -> int:
    """Return `a - b`, or raise an error if that overflows."""
    return add_checked(state, a, -b)


def multiply_checked(state: State, a: int, b: int) -> int:
    """Return `a * b`, or raise an error if that overflows."""
    # The exact test needs a division, so it runs only for products near the limit.
    if abs(float(a) * b) > 9e18 and abs(a) > INT64_MAX // abs(b):
        raise_error(state, ERROR_INTEGER_OVERFLOW, 0.0)
    return a * b


def div(a: int, b: int) -> int:
    """Return `a / b` rounded toward zero, or UNDEFINED if `b` is 0."""
    if b == 0:
        return UNDEFINED
    quotient = abs(a) // abs(b)
    return quotient if (a < 0) == (b < 0) else -quotient


def mod(a: int, b: int) -> int:
    """Return the remainder of `div`, which has the sign of `a`, or UNDEFINED if `b` is 0."""
    if b == 0:
        return UNDEFINED
    remainder = abs(a) % abs(b)
    return remainder if a >= 0 else -remainder


def divide_reals(a: float, b: float) -> float:
    """Return `a / b`, or NaN if `b` is 0."""
    return a / b if b != 0.0 else math.nan


def is_close(a: float, b: float) -> bool:
    """Return whether `a` and `b` are equal within the tolerance, or are both undefined."""
    return a == b or abs(a - b) < REAL_TOLERANCE or (math.isnan(a) and math.isnan(b))


def floor(state: State, x: float) -> int:
    """Round `x` down, or raise an error if the result does not fit in an Integer."""
    if abs(x) >= 2.0**63:
        raise_error(state, ERROR_INTEGER_OVERFLOW, 0.0)
    return math.floor(x)


def round_half_up(state: State, x: float) -> int:
    """Round `x` to the nearest Integer, and a tie toward positive infinity."""
    integer = floor(state, x)
    return integer + (x - integer >= 0.5)


def sqrt(x: float) -> float:
    """Return the square root of `x`, or NaN if `x` is negative."""
    return math.sqrt(x) if x >= 0.0 else math.nan


def sin(x: float) -> float:
    """Return the sine of `x`, from its Taylor series to within one ulp if `x` is small.

    A controlled plant stays at small angles, and there the call to libm takes a third of a step.
    """
    z = x * x
    if z > 0.25:
        return math.sin(x)
    # The terms are grouped in independent pairs, which the processor evaluates in parallel.
    first, second = -1 / 6 + z * (1 / 120), -1 / 5_040 + z * (1 / 362_880)
    third = -1 / 39_916_800 + z * (1 / 6_227_020_800)
    return x + x * z * (first + z * z * second + (z * z) * (z * z) * third)


def cos(x: float) -> float:
    """Return the cosine of `x`, by the same method as `sin`."""
    z = x * x
    if z > 0.25:
        return math.cos(x)
    first, second = -1 / 2 + z * (1 / 24), -1 / 720 + z * (1 / 40_320)
    third = -1 / 3_628_800 + z * (1 / 479_001_600) + z * z * (-1 / 87_178_291_200)
    return 1.0 + z * (first + z * z * second + (z * z) * (z * z) * third)


def asin(x: float) -> float:
    """Return the arc sine of `x` in radians, or NaN if `x` is outside -1..1."""
    return math.asin(x) if abs(x) <= 1.0 else math.nan


def acos(x: float) -> float:
    """Return the arc cosine of `x` in radians, or NaN if `x` is outside -1..1."""
    return math.acos(x) if abs(x) <= 1.0 else math.nan


def exp(x: float) -> float:
    """Return the exponential of `x`, or infinity if that overflows."""
    return math.exp(x) if x <= 709.782712893384 else math.inf


def log(x: float) -> float:
    """Return the natural logarithm of `x`, or NaN unless `x` is positive."""
    return math.log(x) if x > 0.0 else math.nan


def power(base: float, exponent: float) -> float:
    """Return `base` to the power `exponent`, or NaN if that is not a finite Real."""
    if base == 0.0:
        return math.nan if exponent < 0.0 else math.pow(base, exponent)
    if (base < 0.0 and exponent % 1.0 != 0.0) or exponent * math.log(abs(base)) > 709.78:
        return math.nan
    return math.pow(base, exponent)


def check_finite(state: State, x: float) -> float:
    """Return `x`, or raise an error if it has overflowed. Generated code assumes finite Reals."""
    if not math.isfinite(x):
        raise_error(state, ERROR_REAL_OVERFLOW, 0.0)
    return x


def remove_drift(x: float, step: float) -> float:
    """Remove from `x` the rounding error of repeated `step`s, so that 0.1 + 0.2 equals 0.3."""
    if not 1e-15 < abs(step) < 1e6 or abs(x) > 1e9 * abs(step):
        return x
    scale = 10.0 ** (6.0 - math.floor(math.log10(abs(step))))
    decimal = math.floor(x * scale + 0.5) / scale
    return decimal if abs(decimal - x) < 1e-10 * abs(step) else x
