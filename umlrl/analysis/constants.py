"""Constant evaluation: the values of expressions that read no mutable feature."""

import math
from collections.abc import Callable, Iterable, Mapping

from umlrl.analysis.dependencies import CallGraph
from umlrl.analysis.external import EXTERNAL_FEATURE
from umlrl.interpreter.interpreter import Interpreter
from umlrl.interpreter.values import Object, Value
from umlrl.ir.diagnostics import InvalidModel
from umlrl.ir.lowering.variable_binding import collect_free_names
from umlrl.ir.model.expressions import StandardCall, Variable
from umlrl.ir.model.limits import MAX_INTEGER
from umlrl.ir.model.text import Ocl
from umlrl.ir.model.trees import Expression

SWAPPED_RELATIONS = {"<": ">", "<=": ">=", ">": "<", ">=": "<=", "=": "="}
"""For each comparison, the equivalent one with its operands swapped."""


class ConstantEvaluator:
    """Evaluates expressions on the instance, given the `mutable_features` of `call_graph`."""

    def __init__(self, call_graph: CallGraph) -> None:
        self.call_graph, self.objects = call_graph, call_graph.objects
        self._interpreter = Interpreter(self.objects.graph)
        self._free_variables: dict[Expression, set[str] | None] = {}

    def can_evaluate(self, expression: Expression, variables: Iterable[str]) -> bool:
        """Return whether the value of `expression` depends only on the named `variables`."""
        if expression not in self._free_variables:
            is_constant = self.call_graph.is_constant(expression)
            names = collect_free_names(expression) if is_constant else None
            self._free_variables[expression] = names
        required = self._free_variables[expression]
        return required is not None and required.issubset(variables)

    def evaluate(self, expression: Expression, variables: Mapping[str, Value]) -> Value:
        """Return the value of `expression` in the instance, with `variables` bound."""
        if isinstance(expression, Variable):  # A fast path for the most frequent case.
            return variables[expression.name]
        return self._interpreter.evaluate_expression(expression, variables)

    def evaluate_mark(self, text: Ocl, description: str, target: Object | None = None) -> Value:
        """Evaluate a mark's value, with `target` as `self`.

        Raises:
            InvalidModel: The value is not a defined, finite constant. The message calls it
                `description`.
        """
        reads = self.call_graph.get_reads(text.expression) & self.call_graph.mutable_features
        if EXTERNAL_FEATURE in reads:
            error = "must be a constant, but it reads an estimate"
        elif reads:
            feature = min(reads, key=str)
            kind = "a @Parameter" if "Parameter" in feature.marks else "not constant"
            error = f"must be a constant, but it reads `{feature}`, which is {kind}"
        elif (value := self.evaluate(text.expression, {"self": target} if target else {})) is None:
            error = f"is undefined for `{target.name}`" if target else "is undefined"
        elif isinstance(value, float) and math.isinf(value):
            error = "is too large for a Real"
        else:
            return value
        raise InvalidModel.from_message(text.location, f"{description} {error}")

    def find_bounds(
        self,
        clauses: Iterable[Expression],
        is_subject: Callable[[Expression], bool],
        target: Object,
    ) -> tuple[int, int] | None:
        """Return the inclusive bounds that `clauses` give an Integer, or None if one is missing.

        `is_subject` recognizes a read of the Integer, and `target` is the value of `self`.
        """
        lows, highs = [], []
        for clause in clauses:
            if not isinstance(clause, StandardCall) or clause.name not in SWAPPED_RELATIONS:
                continue
            left, right = clause.operands
            forms = (left, clause.name, right), (right, SWAPPED_RELATIONS[clause.name], left)
            for subject, relation, other in forms:
                if not is_subject(subject) or not self.can_evaluate(other, ["self"]):
                    continue
                bound = self.evaluate(other, {"self": target})
                if not isinstance(bound, int | float) or abs(bound) > MAX_INTEGER:
                    continue
                if relation in (">", ">=", "="):
                    lows.append(math.floor(bound) + 1 if relation == ">" else math.ceil(bound))
                if relation in ("<", "<=", "="):
                    highs.append(math.ceil(bound) - 1 if relation == "<" else math.floor(bound))
        return (max(lows), min(highs)) if lows and highs else None
