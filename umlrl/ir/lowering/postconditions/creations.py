"""Lower `oclIsNew()` in the postconditions of an operation without a body to `new`."""

from collections.abc import Hashable
from copy import copy
from dataclasses import replace

from umlrl.ir.lowering.expression_builders import build_and, build_standard_call, iter_conjuncts
from umlrl.ir.lowering.statement_builders import build_assign
from umlrl.ir.lowering.variable_binding import (
    are_equal_trees,
    compute_tree_key,
    substitute_variables,
)
from umlrl.ir.model.expressions import (
    Constant,
    Expression,
    Loop,
    Navigation,
    StandardCall,
    TypeCall,
    Variable,
)
from umlrl.ir.model.metamodel import Class, Operation
from umlrl.ir.model.naming import make_unique_name
from umlrl.ir.model.statements import Assign, New, Statement

_MAX_CREATED_COUNT = 16


class ObjectCreations:
    """The objects that `result.oclIsNew()` and `xs->exists(x | x.oclIsNew() and ...)` create."""

    def __init__(self, operation: Operation) -> None:
        self.variables: dict[str, Variable] = {}
        self.statements: list[Statement] = []
        self.operation = operation
        """The operation, with postconditions that refer to the new objects by `variables`."""
        conditions = [post.condition.expression for post in operation.postconditions]
        clauses = [clause for condition in conditions for clause in iter_conjuncts(condition)]
        result = Variable("result", type=operation.result) if operation.result else None
        if result and (created := self._create_object(result, clauses)):
            self.statements.append(Assign(result, created, location=created.location))
            conditions = [_bind_created_object(tree, result, created) for tree in conditions]
        self._sizes = dict(filter(None, map(_match_size, clauses)))
        conditions = [self._rewrite_condition(condition) for condition in conditions]
        if self.variables:
            self.operation = copy(operation)
            self.operation.postconditions = [
                replace(post, condition=replace(post.condition, tree=tree))
                for post, tree in zip(operation.postconditions, conditions, strict=True)
            ]

    def _rewrite_condition(self, condition: Expression) -> Expression:
        clauses = []
        for clause in iter_conjuncts(condition):
            rewritten = []
            match clause:
                case Loop("exists" | "one", source, (variable,), body):
                    rewritten = self._create_element(source, variable, body)
                case Loop("forAll", StandardCall() as source, (variable,), body):
                    # `(xs - xs@pre)->forAll(x | x.oclIsNew())` needs a clause that gives its size.
                    size = self._sizes.get(compute_tree_key(source), 0)
                    for _ in range(size if _is_added_objects(source) else 0):
                        rewritten += self._create_element(source.operands[0], variable, body)
            clauses += rewritten or [clause]
        return build_and(clauses)

    def _create_element(
        self, role: Expression, variable: Variable, body: Expression
    ) -> list[Expression]:
        """Return the clauses that add a new object to `role`; none unless `body` asks for one."""
        if not (created := self._create_object(variable, list(iter_conjuncts(body)))):
            return []
        body = self._rewrite_condition(_bind_created_object(body, variable, created))
        return [build_standard_call("->includes", role, created), body]

    def _create_object(self, variable: Variable, clauses: list[Expression]) -> Variable | None:
        """Create an object if `clauses` assert that `variable` is new and of a concrete class."""
        test = next((clause for clause in clauses if _is_new_test(clause, variable)), None)
        cls = variable.type
        for clause in clauses:
            match clause:
                case TypeCall("oclIsTypeOf", Variable(variable.name), target):
                    cls = target
        if test is None or not isinstance(cls, Class) or not cls.conforms_to(variable.type):
            return None
        if cls.kind != "class" or cls.abstract or cls.association:
            return None
        name = make_unique_name(f"$created {variable.name}", self.variables)
        created = self.variables[name] = Variable(name, type=cls, location=test.location)
        self.statements.append(build_assign(created, New(cls, type=cls, location=test.location)))
        return created


def _bind_created_object(
    condition: Expression, variable: Variable, created: Variable
) -> Expression:
    clauses = (clause for clause in iter_conjuncts(condition) if not _is_new_test(clause, variable))
    return substitute_variables(build_and(clauses), {variable.name: created})


def _is_added_objects(collection: Expression) -> bool:
    """Return whether `collection` has the form `role - role@pre`."""
    match collection:
        case StandardCall("->-", (Navigation(at_pre=False) as new, Navigation(at_pre=True) as old)):
            return new.far is old.far and are_equal_trees(new.source, old.source)
    return False


def _match_size(clause: Expression) -> tuple[Hashable, int] | None:
    match clause:
        case StandardCall(
            "=",
            (StandardCall("->size", (collection,)), Constant(int(size)))
            | (Constant(int(size)), StandardCall("->size", (collection,))),
        ) if size <= _MAX_CREATED_COUNT:
            return compute_tree_key(collection), size
    return None


def _is_new_test(clause: Expression, variable: Variable) -> bool:
    match clause:
        case StandardCall("=", (test, Constant(True))):
            return _is_new_test(test, variable)
        case StandardCall("oclIsNew", (Variable(variable.name),)):
            return True
    return False
