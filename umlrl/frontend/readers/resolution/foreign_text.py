"""Represent a guard or a behavior that is not declared to be OCL or SOIL."""

import re
from dataclasses import dataclass

from umlrl.ir.model.sites import TextSite
from umlrl.ir.model.text import Soil

MAX_TEXT_LENGTH = 20_000
"""Splitting a text takes quadratic time at worst, so a longer one is not closed."""

_CONDITION_ROLES = ("guard", "condition", "precondition")
_STRUCTURED_TEXT_KEYWORD = re.compile(r"\b(?:NOT|AND|OR|TRUE|FALSE|END_IF)\b")


@dataclass(frozen=True, eq=False)
class ForeignText:
    """A foreign text and its site in the model."""

    site: TextSite
    source: str
    """The text before translation."""
    language: str
    is_structured_text: bool
    is_open: bool
    """Whether it needs assumptions to run. The other texts only show how names are used."""


def can_be_closed(site: TextSite) -> bool:
    """Return whether inputs and outputs can replace what the text at `site` leaves undefined."""
    has_role = isinstance(site.text, Soil) or site.role in _CONDITION_ROLES
    return has_role and len(site.text.text) <= MAX_TEXT_LENGTH


def has_structured_text(sources: list[str]) -> bool:
    """Return whether `sources`, the texts of a model without a language, are Structured Text."""
    has_assignment = any(":=" in source for source in sources)
    return has_assignment and any(map(_STRUCTURED_TEXT_KEYWORD.search, sources))
