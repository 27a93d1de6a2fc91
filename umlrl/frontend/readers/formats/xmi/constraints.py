"""Assign each constraint its role: a pre- or postcondition, a query's body or an invariant."""

import re
from collections import defaultdict

from umlrl.frontend.readers.formats.xmi.context import XmiContext
from umlrl.frontend.readers.formats.xmi.nodes import PACKAGE_METACLASSES, XmiNode, filter_metaclass
from umlrl.frontend.readers.formats.xmi.values import get_constraint_text
from umlrl.frontend.readers.imported_model import RawText, ValuesByKey, abbreviate_text
from umlrl.ir.model.elements import Element
from umlrl.ir.model.metamodel import (
    Association,
    AssociationEnd,
    Class,
    Feature,
    Invariant,
    Operation,
    StateMachine,
)
from umlrl.ir.model.naming import Namespace, make_unique_name
from umlrl.ir.model.text import Ocl

_CONTEXT_HEADER = re.compile(r"(\s|--.*\n)*+(context|package)\s+\S+[\s\S]*:")
_CLAUSE_HEADER = re.compile(r"\s*(inv|pre|post|body|init|derive)\b\s*(\w*)\s*:(?!:)")
_OPERATION_CLAUSES = {"precondition": "pre", "postcondition": "post", "bodyCondition": "body"}


class XmiConstraintBuilder:
    """Adds constraints to the model. One whose role is unknown becomes an unresolved element."""

    def __init__(self, context: XmiContext) -> None:
        self._context, self._model = context, context.model
        self._invariant_names: dict[Class, Namespace] = defaultdict(Namespace)

    def add_operation_constraints(self, node: XmiNode, operation: Operation) -> None:
        """Add to `operation` the preconditions, postconditions and body that its `node` lists."""
        for tag, clause in _OPERATION_CLAUSES.items():
            for rule in node.get_elements(tag):
                self._context.assigned_constraints.add(rule)
                if raw_text := get_constraint_text(rule):
                    self._add_clause(rule, raw_text, operation, clause)

    def add_constraint(self, node: XmiNode, owner: XmiNode | None) -> None:
        """Add the constraint `node`, unless it has a role, to the element that it constrains."""
        context, classes = self._context, self._model.classes
        if node in context.assigned_constraints or not (raw_text := get_constraint_text(node)):
            return
        context.assigned_constraints.add(node)
        subjects = filter(None, [owner, *node.get_elements("context", "constrainedElement")])
        elements = [context.elements.get(subject) for subject in subjects]
        operation = next((element for element in elements if isinstance(element, Operation)), None)
        cls = next(filter(None, map(_get_enclosing_class, elements)), None)
        if operation:
            self._add_unlisted_condition(node, raw_text, operation)
        elif _CONTEXT_HEADER.match(raw_text.text) and (cls or classes):
            document = Ocl(raw_text.text, raw_text.location)
            self._model.ocl_documents.append((cls or classes[0], document))
        elif cls:
            name, condition = self._split_clause(node, raw_text)
            context.register_element(node, self._add_invariant(name, cls, condition))
        elif cls := self._find_nearest_class(node):
            self._add_ownerless_constraint(node, raw_text, cls)
        else:
            subject = f"the constraint `{abbreviate_text(raw_text.text)}`"
            message = f"{subject} is on no element that is run"
            context.diagnostics.report_omission(node.location, message)

    def check_comment(self, node: XmiNode) -> None:
        """Report an omission if the comment `node` looks like Complete OCL."""
        body = node.get_value("body")
        if _CONTEXT_HEADER.match(body) and re.search(r"\b(inv|pre|post)\b", body):
            message = f"OCL in a comment is not checked: `{abbreviate_text(body)}`"
            hint = "To enforce it, make it a constraint or put it in the model's .ocl file."
            self._context.diagnostics.report_omission(node.location, message, hint)

    def _find_nearest_class(self, constraint: XmiNode) -> Class | None:
        """Return a class for a constraint on an association, a state machine or the model."""
        subjects = constraint.get_elements("constrainedElement") or [constraint]
        for node in (ancestor for subject in subjects for ancestor in subject.iter_ancestors()):
            match self._context.elements.get(node):
                case AssociationEnd(participant=cls) | StateMachine(owner=cls):
                    return cls
                case Association(ends=[first_end, *_]):
                    return first_end.participant
        is_on_package = any(filter_metaclass(subjects, *PACKAGE_METACLASSES))
        is_global = is_on_package or subjects == [constraint]
        return next(iter(self._model.classes), None) if is_global else None

    def _add_ownerless_constraint(self, node: XmiNode, raw_text: RawText, cls: Class) -> None:
        def apply_values(values: ValuesByKey) -> None:
            condition = Ocl(values["ocl"].text, values["ocl"].location)
            self._add_invariant(node.name, cls, condition).location = node.location

        message = f"the constraint `{abbreviate_text(raw_text.text)}` is on no class"
        element = self._context.add_unresolved(cls, raw_text.text, node.location, message)
        element.required_keys = {"ocl": f"<an invariant of {cls}>"}
        element.apply_values = apply_values

    def _add_invariant(self, name: str, cls: Class, condition: Ocl) -> Invariant:
        name = self._invariant_names[cls].claim_name(name or f"inv{len(cls.invariants) + 1}")
        cls.invariants.append(Invariant(name, cls, condition))
        return cls.invariants[-1]

    def _split_clause(self, node: XmiNode, raw_text: RawText) -> tuple[str, Ocl]:
        """Return the name and the condition of a constraint, whose text may start `inv name:`."""
        name = "" if node.name == " ".join(raw_text.text.split()) else node.name
        if header := _CLAUSE_HEADER.match(raw_text.text):
            name = name or header[2]
            raw_text = RawText(raw_text.text[header.end() :].strip(), raw_text.location, "OCL")
        condition = self._model.add_text(Ocl, raw_text)
        assert condition is not None
        return name, condition

    def _add_unlisted_condition(
        self, node: XmiNode, raw_text: RawText, operation: Operation
    ) -> None:
        """Add a constraint on `operation` that it does not list as a pre- or a postcondition."""
        text, header = raw_text.text, _CLAUSE_HEADER.match(raw_text.text)
        stereotypes = (mark.name.lower() for mark, _ in node.annotations.stereotypes)
        clauses = [header[1] if header else "", "post" if "@pre" in text else ""]
        clauses += [name.removesuffix("condition") for name in stereotypes]
        if clause := next((clause for clause in clauses if clause in ("pre", "post")), None):
            self._add_clause(node, raw_text, operation, clause)
        else:
            message = f"`{abbreviate_text(text)}` is not declared as a pre- or a postcondition"
            message += f" of `{operation}`"
            self._context.add_unresolved(operation.owner, text, raw_text.location, message)

    def _add_clause(
        self, node: XmiNode, raw_text: RawText, operation: Operation, clause: str
    ) -> None:
        name, condition = self._split_clause(node, raw_text)
        if clause == "body":
            operation.body, operation.is_query = condition, True
        else:
            name = make_unique_name(name, set(map(str, operation.get_conditions(clause))))
            operation.add_condition(clause, name, condition, node.location)


def _get_enclosing_class(element: Element | None) -> Class | None:
    if isinstance(element, Feature):
        return element.owner
    return element if isinstance(element, Class) else None
