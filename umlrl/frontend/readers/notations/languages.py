"""Classify the language that a model declares for an expression or a behavior."""

import re

LANGUAGE_DIAGRAM = "a diagram"
"""The language of a behavior that is defined by a diagram. Its text is only its name."""

_C_FAMILY = re.compile(r"c|c\+\+|cpp|c#|java|javascript", re.IGNORECASE)
_STRUCTURED_TEXT = re.compile(r"\s*(st|scl|structured ?text|iec.*)\s*", re.IGNORECASE)


def is_ocl(language: str) -> bool:
    """Return whether `language` is a version of OCL."""
    return language.strip().upper().startswith("OCL")


def is_ocl_or_soil(language: str) -> bool:
    """Return whether `language` is OCL or SOIL, whose texts are never translated or repaired."""
    return language.strip().upper().startswith(("OCL", "SOIL"))


def is_c_family(language: str) -> bool:
    """Return whether `language` is C, C++, C#, Java or JavaScript."""
    return _C_FAMILY.fullmatch(language.strip()) is not None


def is_structured_text(language: str) -> bool:
    """Return whether `language` is IEC 61131-3 Structured Text."""
    return _STRUCTURED_TEXT.fullmatch(language) is not None
