"""`@Estimate`: a query that returns a learned prediction, and until then its own body's value."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import partial

from umlrl.analysis.external import Prediction
from umlrl.analysis.hash_keys import UNHASHED, hash_as
from umlrl.analysis.marks import read_expression, read_flag, read_ocl
from umlrl.analysis.objects import ObjectTable, fits_in_slot, is_class
from umlrl.analysis.tree_builders import (
    build_at,
    build_constant_sequence,
    build_integer,
    build_is_defined,
    declare_parameters,
)
from umlrl.frontend.typecheck.checker import NameScope
from umlrl.frontend.typecheck.driver import check_arguments
from umlrl.ir.diagnostics import Diagnostics, InvalidModel
from umlrl.ir.lowering.expression_builders import TRUE, build_and, build_standard_call
from umlrl.ir.model import expressions as ocl
from umlrl.ir.model.elements import Mark
from umlrl.ir.model.expressions import Constant, Variable
from umlrl.ir.model.metamodel import Enumeration, Model, Operation
from umlrl.ir.model.text import Ocl, Text
from umlrl.ir.model.trees import Expression
from umlrl.ir.model.types import BOOLEAN, INTEGER, REAL, CollectionType, Type
from umlrl.runtime.core.state import MAX_ESTIMATE_INPUTS

MAX_AHEAD = 1_000_000


@dataclass(eq=False)
class EstimateDeclaration:
    """An `@Estimate` mark. Its trees read `self` and any `member`, but never `horizon`."""

    query: Operation
    mark: Mark = field(metadata=UNHASHED)
    target: Expression
    """The `value` to predict, or the condition of `until`."""
    inputs: list[Expression]
    guard: Expression
    min_ahead: int = field(metadata=hash_as("first"))
    max_ahead: int = field(metadata=hash_as("last"))
    member: Variable | None
    """The query's object parameter."""
    among: Ocl | None = field(metadata=UNHASHED)
    horizon: Variable | None
    """The query's Integer parameter, if `ahead` is a range."""
    observed: bool

    @property
    def is_time(self) -> bool:
        """Whether it predicts the ticks until a condition holds."""
        return "until" in self.mark.values

    def build_body(self, index: int) -> Ocl:
        """Build the body that returns prediction `index` where it is defined, else the baseline."""
        baseline, type_ = self.query.body, self.query.result
        assert isinstance(baseline, Ocl) and type_ is not None
        inputs, conditions = self.inputs, [self.guard]
        if horizon := self.horizon:
            conditions.append(build_standard_call(">=", horizon, build_integer(self.min_ahead)))
            conditions.append(build_standard_call("<=", horizon, build_integer(self.max_ahead)))
            inputs = [*inputs, horizon]
        prediction = Prediction(index, tuple(inputs), type=REAL, location=self.mark.location)
        guarded = ocl.If(build_and(conditions), prediction, Constant(None, type=REAL), type=REAL)
        value = Variable("$prediction", type=REAL)
        converted = _convert_prediction(value, type_)
        result = ocl.If(build_is_defined(value), converted, baseline.expression, type=type_)
        return replace(baseline, tree=ocl.Let(value, guarded, result, type=type_))


def read_estimates(objects: ObjectTable, diagnostics: Diagnostics) -> list[EstimateDeclaration]:
    """Read and type-check the `@Estimate` marks, in declaration order."""
    estimates, lower_tree = [], objects.pools.lower_tree
    for query in objects.model.iter_features():
        if isinstance(query, Operation) and "Estimate" in query.marks:
            with diagnostics.catch_errors():
                estimate = _EstimateMarkReader(objects.model, query).read_declaration()
                estimate.target, estimate.guard = map(lower_tree, (estimate.target, estimate.guard))
                estimate.inputs = list(map(lower_tree, estimate.inputs))
                estimates.append(estimate)
    return estimates


def lower_estimates(estimates: Iterable[EstimateDeclaration]) -> dict[Operation, Ocl]:
    """Return the body that replaces the declared one, for each estimated query."""
    return {estimate.query: estimate.build_body(index) for index, estimate in enumerate(estimates)}


class _EstimateMarkReader:
    def __init__(self, model: Model, query: Operation) -> None:
        self._model, self._query, self._mark = model, query, query.marks["Estimate"]
        self._values, self._diagnostics = self._mark.values, Diagnostics()
        self._make_error = partial(InvalidModel.from_message, self._mark.location)
        self._read = partial(read_expression, self._mark, diagnostics=self._diagnostics)

    def read_declaration(self) -> EstimateDeclaration:
        query, values = self._query, self._values
        if not isinstance(query.body, Ocl) or not is_class(query.owner):
            message = "@Estimate marks a query of a class, whose body is the baseline"
            raise self._make_error(f"{message}: `{query}` is not one")
        if ("value" in values) == ("until" in values):
            raise self._make_error("@Estimate takes one of `value` and `until`")
        first, last, has_range = self._read_ahead()
        member, horizon = self._read_parameters(has_range)
        scope = NameScope(self._model, query.owner, {member.name: member.type} if member else {})
        target = self._read("until", scope, BOOLEAN) or self._read("value", scope, None)
        guard = self._read("guard", scope, BOOLEAN) or TRUE
        inputs = check_arguments(values.get("inputs", Text("")), scope, self._diagnostics)
        among = self._read_among(member)
        self._diagnostics.raise_errors()
        assert target is not None and inputs is not None
        self._check_types(target, inputs)
        observed = read_flag(self._mark, "observed")
        if observed and query.parameters:
            hint = "Observe one with no parameters, and a single horizon."
            raise self._make_error(f"`{query}` has parameters, so it can't be observed", hint)
        return EstimateDeclaration(
            query, self._mark, target, inputs, guard, first, last, member, among, horizon, observed
        )

    def _read_ahead(self) -> tuple[int, int, bool]:
        """Return the first and last horizon, and whether `ahead` is written as a range."""
        is_time = "until" in self._values
        hint = 'Write ahead="10", or ahead="1..30" for a range.'
        if is_time:
            hint = 'Write the longest wait that matters, as in ahead="50".'
        if (text := self._values.get("ahead")) is None:
            raise self._make_error("@Estimate needs `ahead`, a number of ticks", hint)
        match = re.fullmatch(r"\s*([0-9]{1,9})\s*(?:\.\.\s*([0-9]{1,9})\s*)?", text.text)
        first, last = (int(match[1]), int(match[2] or match[1])) if match else (0, 0)
        if not match or not 1 <= first <= last <= MAX_AHEAD or (is_time and match[2]):
            message = f"`ahead` can't be `{text.text.strip()}`"
            raise InvalidModel.from_message(text.location, message, hint)
        return first, last, bool(match[2])

    def _read_parameters(self, has_range: bool) -> tuple[Variable | None, Variable | None]:
        """Return the member parameter and the horizon parameter."""
        unused = declare_parameters(self._query)
        horizon = unused.pop() if has_range and unused and unused[-1].type is INTEGER else None
        member = unused.pop() if unused and is_class(unused[-1].type) else None
        if unused or has_range != bool(horizon):
            hint = "It may take an object, and takes an Integer last if `ahead` is a range."
            raise self._make_error(f"the parameters of `{self._query}` don't fit an estimate", hint)
        return member, horizon

    def _read_among(self, member: Variable | None) -> Ocl | None:
        if (text := self._values.get("among")) is None:
            return None
        if member is None:
            raise self._make_error(f"`among` lists members, and `{self._query}` takes none")
        scope, type_ = NameScope(self._model, self._query.owner), CollectionType("Set", member.type)
        if among := read_ocl(text, scope, replace(type_, kind="Collection"), self._diagnostics):
            among.tree = build_standard_call("->asSet", among.expression, type=type_)
        return among

    def _check_types(self, target: Expression, inputs: list[Expression]) -> None:
        result_types: tuple[Type, ...]
        if "until" in self._values or target.type in (INTEGER, REAL):
            result_types = (INTEGER, REAL)
        elif target.type is BOOLEAN:
            result_types = (BOOLEAN, REAL)
        elif isinstance(target.type, Enumeration):
            result_types = (target.type,)
        else:
            message = f"`value` must be a number, a Boolean or a literal, but is {target.type}"
            raise InvalidModel.from_message(target.location, message)
        if self._query.result not in result_types:
            expected = " or ".join(map(str, result_types))
            raise self._make_error(f"for this estimate, `{self._query}` must return {expected}")
        for tree in inputs:
            if not fits_in_slot(tree.type):
                message = "an input must be a number, a Boolean, a literal or an object"
                raise InvalidModel.from_message(tree.location, f"{message}, but is {tree.type}")
        if len(inputs) >= MAX_ESTIMATE_INPUTS:
            raise self._make_error(f"an estimate must have fewer than {MAX_ESTIMATE_INPUTS} inputs")


def _convert_prediction(value: Expression, type_: Type) -> Expression:
    """Convert `value`, which is a number, a probability or a literal's code, to `type_`."""
    if type_ is REAL:
        return value
    if type_ is BOOLEAN:
        return build_standard_call(">", value, Constant(0.5, type=REAL))
    rounded = build_standard_call("round", value, type=INTEGER)
    if not isinstance(type_, Enumeration):
        return rounded
    position = build_standard_call("+", rounded, build_integer(1), type=INTEGER)
    return build_at(build_constant_sequence(type_.literals, type_), position)
