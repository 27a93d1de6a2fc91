"""Compile a sample from a distribution, with the checks of its parameters and its bounds."""

from collections.abc import Callable
from functools import partial

from umlrl.analysis.draws import RandomArgument
from umlrl.codegen.builder.conversions import decode_item
from umlrl.codegen.builder.function import FunctionBuilder
from umlrl.codegen.builder.operators import require_finite
from umlrl.codegen.builder.runtime_checks import (
    check_bounds,
    compile_checked_real,
    emit_error_if,
    require_operand,
)
from umlrl.codegen.builder.values import (
    MAX_ITEM_COUNT,
    CompiledValue,
    get_max_value,
    make_boolean,
    make_unknown,
    merge_values,
)
from umlrl.codegen.ir.constructors import Operand, build_comparison
from umlrl.codegen.ir.expressions import Expr, NotExpr
from umlrl.codegen.symbols import call_support
from umlrl.ir.model.types import INTEGER, REAL, CollectionType, Type
from umlrl.runtime.core.support import lists, sampling

_MAX_MEAN_COUNT = 10**9
"""The limit on the mean of a discrete distribution, which keeps its samples below 2**40."""


class _DrawParameters:
    """Compile the operands of one draw, with runtime errors that name it."""

    def __init__(self, builder: FunctionBuilder, draw: RandomArgument) -> None:
        self.builder, self.draw = builder, draw
        self.subject = f"the draw of `{draw.parameter.name}`"

    def compile_real(
        self, index: int, name: str, low: float | None = None, high: float | None = None
    ) -> CompiledValue:
        """Compile the operand `index`, which must be a Real from `low` to `high`."""
        node, location = self.draw.operands[index], self.draw.source.location
        subject = f"the {name} in {self.subject}"
        return compile_checked_real(self.builder, node, location, subject, low, high)

    def compile_defined(self, index: int, type_: Type | None, message: str) -> CompiledValue:
        """Compile the operand `index` as an atom, with the error `message` if it is undefined."""
        value = self.builder.compile_value(self.draw.operands[index], type_)
        return require_operand(self.builder, value, self.draw.source.location, message)

    def emit_error_if(self, condition: Expr, message: str, error_value: Operand = 0.0) -> None:
        """Emit a runtime error at the draw, where `condition` holds."""
        emit_error_if(self.builder, condition, self.draw.source.location, message, error_value)

    def require_order(self, low: CompiledValue, high: CompiledValue, message: str) -> None:
        """Emit the error `message` for where the atom `low` exceeds the atom `high`."""
        if low.high > high.low:
            self.emit_error_if(build_comparison(low, ">", high), message)


def compile_sample(builder: FunctionBuilder, draw: RandomArgument) -> CompiledValue:
    """Compile one sample of `draw`."""
    return _COMPILERS[draw.distribution](_DrawParameters(builder, draw))


def _compile_bernoulli(parameters: _DrawParameters) -> CompiledValue:
    probability = parameters.compile_real(0, "probability", 0, 1)
    return make_boolean(call_support(sampling.sample_bernoulli, probability))


def _compile_binomial(parameters: _DrawParameters) -> CompiledValue:
    builder, location = parameters.builder, parameters.draw.source.location
    subject = f"the number of trials in {parameters.subject}"
    count = parameters.compile_defined(0, INTEGER, f"{subject} is undefined")
    count = check_bounds(builder, count, location, subject, 0, _MAX_MEAN_COUNT)
    probability = parameters.compile_real(1, "probability", 0, 1)
    sample = call_support(sampling.sample_binomial, count, probability)
    return CompiledValue(sample, INTEGER, low=0, high=max(0, min(count.high, _MAX_MEAN_COUNT)))


def _compile_geometric(parameters: _DrawParameters) -> CompiledValue:
    probability = parameters.compile_real(0, "probability", 1 / _MAX_MEAN_COUNT, 1)
    sample = call_support(sampling.sample_geometric, probability)
    return CompiledValue(sample, INTEGER, low=1, high=MAX_ITEM_COUNT)


def _compile_poisson(parameters: _DrawParameters) -> CompiledValue:
    mean = parameters.compile_real(0, "mean", 0, _MAX_MEAN_COUNT)
    sample = call_support(sampling.sample_poisson, mean)
    return CompiledValue(sample, INTEGER, low=0, high=MAX_ITEM_COUNT)


def _compile_exponential(parameters: _DrawParameters) -> CompiledValue:
    mean = parameters.compile_real(0, "mean", 0)
    sample = call_support(sampling.sample_exponential, mean)
    return CompiledValue(sample, REAL, low=0.0, high=40 * mean.high)


def _compile_normal(parameters: _DrawParameters) -> CompiledValue:
    mean = parameters.compile_real(0, "mean")
    deviation = parameters.compile_real(1, "standard deviation", 0)
    sample, radius = call_support(sampling.sample_normal, mean, deviation), 9 * deviation.high
    return CompiledValue(sample, REAL, low=mean.low - radius, high=mean.high + radius)


def _compile_lognormal(parameters: _DrawParameters) -> CompiledValue:
    mu, sigma = parameters.compile_real(0, "mu"), parameters.compile_real(1, "sigma", 0)
    sample = call_support(sampling.sample_lognormal, mu, sigma)
    return CompiledValue(sample, REAL, low=0.0, high=get_max_value(REAL))


def _compile_shape_scale(
    function: Callable[..., float], parameters: _DrawParameters
) -> CompiledValue:
    shape = parameters.builder.evaluate_once(
        require_finite(parameters.compile_real(0, "shape")), "shape"
    )
    if shape.low <= 0:
        message = f"the shape in {parameters.subject} is {{value}}, and must be greater than 0"
        parameters.emit_error_if(build_comparison(shape, "<=", 0.0), message, shape)
    sample = call_support(function, shape, parameters.compile_real(1, "scale", 0))
    return CompiledValue(sample, REAL, low=0.0, high=get_max_value(REAL))


def _compile_uniform(parameters: _DrawParameters) -> CompiledValue:
    type_, subject = parameters.draw.parameter.type, parameters.subject
    message = f"a bound in {subject} is undefined"
    low, high = (parameters.compile_defined(index, type_, message) for index in range(2))
    parameters.require_order(low, high, f"the lower bound in {subject} exceeds the upper bound")
    function = sampling.sample_uniform if type_ is REAL else sampling.sample_integer
    return merge_values(low, high, expression=call_support(function, low, high))


def _compile_triangular(parameters: _DrawParameters) -> CompiledValue:
    message = f"a bound or the mode in {parameters.subject} is undefined"
    low, mode, high = (parameters.compile_defined(index, REAL, message) for index in range(3))
    message = f"{parameters.subject} needs lo <= mode <= hi in triangular(lo, mode, hi)"
    parameters.require_order(low, mode, message)
    parameters.require_order(mode, high, message)
    sample = call_support(sampling.sample_triangular, low, mode, high)
    return merge_values(low, high, expression=sample)


def _compile_choice(parameters: _DrawParameters) -> CompiledValue:
    builder, subject = parameters.builder, parameters.subject
    options = parameters.compile_defined(0, None, f"the options of {subject} are undefined")
    size = call_support(lists.get_size, options)
    is_empty = build_comparison(size, "==", 0)
    parameters.emit_error_if(is_empty, f"{subject} has nothing to choose from")
    index = call_support(sampling.sample_index, size)
    if len(parameters.draw.operands) > 1:
        message = f"the weights of {subject} are undefined"
        weights = parameters.compile_defined(1, CollectionType("Sequence", REAL), message)
        sizes_differ = build_comparison(call_support(lists.get_size, weights), "!=", size)
        parameters.emit_error_if(sizes_differ, f"{subject} needs one weight for each option")
        total = make_unknown(REAL, call_support(sampling.sum_weights, weights))
        total = builder.evaluate_once(total, "total")
        message = f"the weights of {subject} must be defined, none negative and not all 0"
        parameters.emit_error_if(NotExpr(build_comparison(total, ">", 0.0)), message)
        index = call_support(sampling.sample_weighted_index, weights, total)
    word = builder.create_local("sample")
    builder.emit_assign(word, call_support(lists.get_item, options, index))
    return decode_item(word, options)


_COMPILERS: dict[str, Callable[[_DrawParameters], CompiledValue]] = {
    "bernoulli": _compile_bernoulli,
    "uniform": _compile_uniform,
    "choice": _compile_choice,
    "binomial": _compile_binomial,
    "geometric": _compile_geometric,
    "poisson": _compile_poisson,
    "normal": _compile_normal,
    "exponential": _compile_exponential,
    "triangular": _compile_triangular,
    "lognormal": _compile_lognormal,
    "weibull": partial(_compile_shape_scale, sampling.sample_weibull),
    "gamma": partial(_compile_shape_scale, sampling.sample_gamma),
}
