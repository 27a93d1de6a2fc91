"""Define what the reader of a modeling tool's format passes to the shared steps."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, field

from umlrl.frontend.readers.summary import ModelSummary
from umlrl.ir.diagnostics import SourceLocation
from umlrl.ir.model.elements import Mark
from umlrl.ir.model.metamodel import Class, Model, StateMachine, Transition, Trigger
from umlrl.ir.model.text import Text
from umlrl.ir.model.types import ANY, Type
from umlrl.runtime.core.assumptions import AssumptionKind

_MAX_LABEL_LENGTH = 60

type ValuesByKey = dict[str, Text]
"""The values of one table in the marks file."""


@dataclass(frozen=True)
class RawText:
    """An expression or a behavior as the file has it, with its declared language, if any."""

    text: str
    location: SourceLocation
    language: str = ""


@dataclass(eq=False)
class UnresolvedElement:
    """A construct of the file that the model cannot represent without more information."""

    container: Class | StateMachine
    label: str
    """The name of its table in the marks file, after `Class::`."""
    location: SourceLocation
    message: str
    required_keys: dict[str, str] = field(default_factory=dict)
    """The keys that resolve it, each with a placeholder value for hints."""
    apply_values: Callable[[ValuesByKey], None] = lambda _: None
    """Adds it to the model, given the values of `required_keys`. Not called if it is ignored."""
    default_values: dict[str, str] = field(default_factory=dict)
    """The values that are assumed if the marks file has none. Without any, it is omitted."""
    assumption_kind: AssumptionKind = AssumptionKind.OMISSION
    """The kind of the assumption that records the use of `default_values`."""

    @property
    def table_name(self) -> str:
        """The name of its table in the marks file."""
        container = self.container
        owner = container.owner if isinstance(container, StateMachine) else container
        return format_table_name(owner, self.label)


@dataclass(eq=False, repr=False)
class ImportedModel(Model):
    """A model exported by a modeling tool, which may be incomplete, informal or ill formed."""

    summary: ModelSummary | None = None
    """The summary of its file, if the reader renames, copies or omits elements."""
    text_languages: dict[Text, str] = field(default_factory=dict)
    """The texts that are not resolved yet, each with its declared language."""
    ocl_documents: list[tuple[Class, Text]] = field(default_factory=list)
    """The constraints that begin with their own `context`."""
    unresolved_elements: list[UnresolvedElement] = field(default_factory=list)
    do_activities: list[tuple[UnresolvedElement, Callable[[], None]]] = field(default_factory=list)
    """For each do-activity, its optional replacement by entry behavior, and how to remove it."""
    ownerless_machines: set[StateMachine] = field(default_factory=set)
    """The machines that have no class in the file, and so have a synthesized one."""
    wildcard_triggers: set[Trigger] = field(default_factory=set)
    """The triggers that match every message which no transition from their vertex names."""
    trigger_signals: dict[Trigger, Class] = field(default_factory=dict)
    """The signal of each trigger whose signal has attributes."""
    opaque_types: set[Class] = field(default_factory=set)
    """The data types of which only the name is known."""
    unattached_marks: list[Mark] = field(default_factory=list)
    """The unknown marks on constructs that cannot have marks, such as parameters."""
    reported_elements: list[UnresolvedElement] = field(default_factory=list)
    """The elements that resolution reported as errors. Readers leave it empty."""

    def add_text[T: Text](self, text_class: type[T], raw_text: RawText | None) -> T | None:
        """Return `raw_text` as `Ocl` or `Soil`, and register it for resolution."""
        if raw_text is None:
            return None
        text = text_class(raw_text.text, raw_text.location)
        self.text_languages[text] = raw_text.language
        return text

    def is_unknown_type(self, type_: Type | None) -> bool:
        """Return whether `type_` is `OclAny` or opaque, so that it has no known values."""
        return type_ is ANY or type_ in self.opaque_types


def format_table_name(owner: Class, text: str) -> str:
    """Return the name of the marks-file table for `text`, a text or a label of `owner`."""
    return f"{owner.name}::{abbreviate_text(text)}"


def abbreviate_text(text: str) -> str:
    """Return `text` on one short line. A truncated line ends in a hash, to stay unique."""
    line = " ".join(text.split())
    if len(line) <= _MAX_LABEL_LENGTH:
        return line
    return f"{line[: _MAX_LABEL_LENGTH - 12]}... #{hashlib.sha256(line.encode()).hexdigest()[:6]}"


def format_transition_ends(transition: Transition) -> str:
    """Return `source -> target` as in the marks file, where an unnamed vertex shows its kind."""
    return " -> ".join(end.name or end.kind for end in (transition.source, transition.target))
