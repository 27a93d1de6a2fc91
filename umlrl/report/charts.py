"""Lay out the learning curves as SVG coordinates."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from umlrl.runtime.policies.intervals import IntervalEstimate
from umlrl.studies.comparison import LearnerComparison


@dataclass(frozen=True)
class ChartSeries:
    """One curve: the SVG points of its mean and its confidence band, and its labeled markers."""

    name: str
    points: str
    band: str
    markers: list[tuple[float, float, str]]


class LearningChart:
    """A plot of policy value against training steps, which are on a logarithmic scale."""

    width, height = 860, 340
    left, right, top, bottom = 64, 836, 22, 294

    def __init__(self, comparison: LearnerComparison) -> None:
        self._checkpoints, self.optimum = comparison.marks, comparison.optimal_value
        estimates = [estimate for arm in comparison.arms for estimate in arm.curve]
        bounds = [bound for estimate in estimates for bound in _get_bounds(estimate)]
        # No policy beats the optimum, so the axis need not show an interval that extends past it.
        means = [estimate.mean for estimate in estimates]
        self._max_value = max(bounds) if self.optimum is None else max(self.optimum, *means)
        self._ticks = compute_ticks(min(*bounds, self._max_value), self._max_value)
        self.series = [
            self._build_series(f"{'with' if arm.mask else 'without'} the constraints", arm.curve)
            for arm in comparison.arms
        ]

    def to_x(self, steps: float) -> float:
        """Return the horizontal coordinate of `steps`."""
        first, last = self._checkpoints[0], self._checkpoints[-1]
        fraction = math.log(steps / first) / math.log(last / first) if last > first else 0.5
        return round(self.left + fraction * (self.right - self.left), 1)

    def to_y(self, value: float) -> float:
        """Return the vertical coordinate of `value`."""
        low, high = self._ticks[0], self._ticks[-1]
        fraction = (min(value, high) - low) / (high - low)
        return round(self.bottom + fraction * (self.top - self.bottom), 1)

    @property
    def x_ticks(self) -> list[tuple[float, str]]:
        """The coordinate and the label of each tick on the horizontal axis."""
        first, last = self._checkpoints[0], self._checkpoints[-1]
        powers = [10**digits for digits in range(len(str(last))) if first <= 10**digits <= last]
        return [(self.to_x(steps), f"{steps:,}") for steps in powers or [last]]

    @property
    def y_ticks(self) -> list[tuple[float, str]]:
        """The coordinate and the label of each tick on the vertical axis."""
        return [(self.to_y(value), f"{value:,.6g}") for value in self._ticks]

    def _build_series(self, name: str, curve: Sequence[IntervalEstimate]) -> ChartSeries:
        lower_edge, upper_edge, markers = [], [], []
        for steps, estimate in zip(self._checkpoints, curve, strict=True):
            x, (low, high) = self.to_x(steps), _get_bounds(estimate)
            lower_edge.append(f"{x},{self.to_y(low)}")
            upper_edge.append(f"{x},{self.to_y(min(high, self._max_value))}")
            markers.append((x, self.to_y(estimate.mean), f"{steps:,} steps: {estimate:,.3f}"))
        points = " ".join(f"{x},{y}" for x, y, _ in markers)
        return ChartSeries(name, points, " ".join(lower_edge + upper_edge[::-1]), markers)


def compute_ticks(low: float, high: float) -> list[float]:
    """Return a few evenly spaced round numbers, from at most `low` to at least `high`."""
    if math.isclose(low, high, rel_tol=1e-4, abs_tol=1e-12):
        margin = abs(high) / 10 or 1.0
        low, high = low - margin, high + margin
    power = 10.0 ** math.floor(math.log10((high - low) / 6))
    spacings = (factor * power for factor in (1, 2, 5, 10))
    step = next(spacing for spacing in spacings if (high - low) / spacing <= 6.001)
    return [index * step for index in range(math.floor(low / step), math.ceil(high / step) + 1)]


def _get_bounds(estimate: IntervalEstimate) -> tuple[float, float]:
    low, high = estimate.low, estimate.high
    return (estimate.mean, estimate.mean) if low is None or high is None else (low, high)
