"""Normalize the idioms of PLC state machines that are not part of Structured Text's syntax."""

import re

from umlrl.frontend.readers.resolution.spelling import find_misspelling
from umlrl.ir.model.metamodel import Class
from umlrl.ir.model.types import BOOLEAN

# Sequential function charts qualify an action as stored (S), reset (R) or not stored (N).
_QUALIFIED_ACTION = re.compile(r"(set|reset|now)\s*\((.+)\)", re.IGNORECASE | re.DOTALL)
_ASSIGNED_WORD = re.compile(r"(.*:=\s*)(\w{4,})")


def normalize_statement(statement: str, cls: Class) -> str:
    """Rewrite `Set(x)`, `Now(x)` and `Reset(x)` as assignments, and respell `TRUE` and `FALSE`."""
    attributes = {name.lower(): member for name, member in cls.get_all_attributes().items()}
    operation_names = {name.lower() for name in cls.get_all_operations()}
    action = _QUALIFIED_ACTION.fullmatch(statement)
    if action and action[1].lower() not in operation_names:
        is_reset, operand = action[1].lower() == "reset", action[2].strip()
        attribute = attributes.get(operand.lower())
        if ":=" in operand and not is_reset:
            return operand
        if attribute and attribute.type is BOOLEAN:
            return f"{operand} := {'FALSE' if is_reset else 'TRUE'}"
        if attribute and is_reset:
            return f"{operand} := NULL"
    assignment = _ASSIGNED_WORD.fullmatch(statement)
    if assignment and assignment[2].lower() not in attributes:
        misspelling = find_misspelling(assignment[2].upper(), ("TRUE", "FALSE"))
        return assignment[1] + misspelling[1] if misspelling else statement
    return statement
