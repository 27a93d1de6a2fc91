"""Record the constraints that a transition or a state owns without giving them a role."""

from functools import partial

from umlrl.frontend.readers.formats.xmi.context import XmiContext
from umlrl.frontend.readers.formats.xmi.nodes import XmiNode
from umlrl.frontend.readers.formats.xmi.values import get_constraint_text
from umlrl.frontend.readers.imported_model import (
    ImportedModel,
    RawText,
    ValuesByKey,
    abbreviate_text,
    format_transition_ends,
)
from umlrl.ir.model.elements import Element
from umlrl.ir.model.metamodel import StateMachine, Transition, Vertex
from umlrl.ir.model.text import Ocl
from umlrl.runtime.core.assumptions import AssumptionKind


def add_ambiguous_constraints(
    context: XmiContext, machine: StateMachine, node: XmiNode, owner: Vertex | Transition
) -> None:
    """Add an unresolved element for each such constraint of `node`, which represents `owner`.

    By default it is the guard of a transition, and is omitted from a state.
    """
    for rule in node.get_children("ownedRule"):
        if rule in context.assigned_constraints or not (raw_text := get_constraint_text(rule)):
            continue
        context.ambiguous_constraints.add(rule)
        role = "guard" if isinstance(owner, Transition) else "invariant"
        subject = f"the constraint `{abbreviate_text(raw_text.text)}`"
        label = f"{role}? {raw_text.text}"
        element = context.add_unresolved(machine, label, rule.location, subject)
        element.required_keys = {"ocl": f"<the {role}>"}
        element.apply_values = partial(_conjoin_condition, context.model, raw_text, owner, role)
        if isinstance(owner, Transition):
            element.message += f" of `{format_transition_ends(owner)}` is its guard"
            element.default_values = {"ocl": raw_text.text}
            element.assumption_kind = AssumptionKind.REPAIR
        else:
            element.message += f" is not the invariant of `{owner}`, and is left out"


def _conjoin_condition(
    model: ImportedModel, raw_text: RawText, owner: Element, role: str, values: ValuesByKey
) -> None:
    previous, added = getattr(owner, role), values["ocl"]
    text = f"({previous.text}) and ({added.text})" if previous else added.text
    setattr(owner, role, condition := Ocl(text, added.location))
    if added.text == raw_text.text:
        model.text_languages[condition] = raw_text.language
