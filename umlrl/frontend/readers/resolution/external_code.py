"""Detect that a text which type-checks still depends on code outside the model."""

import re
from collections import Counter

from umlrl.frontend.readers.imported_model import ImportedModel
from umlrl.ir.lowering.dispatch import get_implementations, get_triggered_machines
from umlrl.ir.model.expressions import AttributeRead, QueryCall, Variable
from umlrl.ir.model.marks import MARK_KINDS
from umlrl.ir.model.metamodel import Operation
from umlrl.ir.model.sites import TextSite
from umlrl.ir.model.statements import Assign, Block, Invocation, SetAttribute
from umlrl.ir.model.text import Ocl, Soil, Text
from umlrl.ir.model.trees import Node


def is_external(operation: Operation) -> bool:
    """Return whether the model declares `operation` but does not define what a call does."""
    return not any(
        implementation.body
        or implementation.preconditions
        or implementation.postconditions
        or implementation.marks.keys() & MARK_KINDS.keys()
        or get_triggered_machines(implementation)
        for implementation in get_implementations(operation)
    )


def is_reentrant_call(operation: Operation, site: TextSite) -> bool:
    """Return whether a behavior at `site` would re-enter its own machine by calling `operation`."""
    return site.machine in get_triggered_machines(operation)


def uses_external_code(text: Text, site: TextSite, model: ImportedModel) -> bool:
    """Return whether the checked `text` uses an external operation or an untyped attribute."""
    assert isinstance(text, Ocl | Soil) and text.tree is not None
    if re.search(r"(?<![\w.:'#])invalid\b", text.text):
        return True  # In a foreign text, `invalid` is an ordinary name and not OCL's literal.
    for node in text.tree.walk():
        match node:
            case Invocation(Variable("self"), operation) if is_reentrant_call(operation, site):
                return True
            case Invocation() | QueryCall() if is_external(node.operation):
                return True
            case AttributeRead() | SetAttribute() if model.is_unknown_type(node.attribute.type):
                return True
    return _has_unread_local(text.tree)


def _has_unread_local(tree: Node) -> bool:
    """Detect `count := 0`, which SOIL reads as a new local variable if there is no attribute."""
    read_counts, assigned_names = Counter[str](), set[str]()
    for node in tree.walk():
        # `walk` also visits the variable of each assignment and declaration, which is no read.
        match node:
            case Variable(name):
                read_counts[name] += 1
            case Assign(variable):
                read_counts[variable.name] -= 1
                assigned_names.add(variable.name)
            case Block(declared=declared):
                read_counts.subtract(variable.name for variable in declared)
    return any(read_counts[name] == 0 for name in assigned_names - {"result"})
