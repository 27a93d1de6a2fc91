"""Parse the label of a transition, `trigger [guard] / effect`, and the triggers in it."""

import re
from dataclasses import replace

from umlrl.frontend.readers.imported_model import ImportedModel, RawText
from umlrl.frontend.readers.notations.durations import parse_duration
from umlrl.ir.diagnostics import SourceLocation
from umlrl.ir.model.metamodel import Trigger
from umlrl.ir.model.text import Ocl

_LABEL = re.compile(r"([^\[/]*)(?:\[(.*?)\]\s*)?(?:/(.*))?", re.DOTALL)
_TIME_EVENT = re.compile(r"after\b\s*[(0-9]")
_CHANGE_EVENT = re.compile(r"when\s*(\(.*)", re.DOTALL)


def parse_transition_label(label: str) -> tuple[list[str], str, str]:
    """Return the triggers, guard and effect of `label`. A malformed label is all guard."""
    match = _LABEL.fullmatch(label.strip())
    if match is None:
        return [], label, ""
    triggers, guard, effect = map(str.strip, match.groups(""))
    names = [triggers] if "(" in triggers else map(str.strip, triggers.split(","))
    return [*filter(None, names)], guard, effect


def parse_trigger(model: ImportedModel, text: str, location: SourceLocation) -> Trigger:
    """Return the trigger for `text`, such as `start`, `after(5 s)` or `when(x)`."""
    if _TIME_EVENT.match(text):
        return build_time_trigger(model, "", RawText(text, location))
    if match := _CHANGE_EVENT.fullmatch(text):
        condition = model.add_text(Ocl, RawText(match[1], location))
        return Trigger("", "change", when=condition, location=location)
    return Trigger(text.removesuffix("()").strip(), "named", location=location)


def build_time_trigger(model: ImportedModel, name: str, delay: RawText) -> Trigger:
    """Return a time trigger for `delay`, which is converted to seconds if it has a unit."""
    text = re.sub(r"(?i)^after(?![a-z_])\s*", "", delay.text.strip())
    seconds = model.add_text(Ocl, replace(delay, text=parse_duration(text) or text))
    return Trigger(name, "time", when=seconds, location=delay.location)
