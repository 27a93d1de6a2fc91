"""Parse the durations that modelers write, such as `250 ms`, `t#1m30s` or `PT5S`."""

import re
from decimal import Decimal

DEFAULT_DELAY_SECONDS = "5"
"""The delay that is assumed for a time event which states none."""

_NUMBER = r"\d{1,15}(?:[.,]\d{1,15})?"
_SECONDS_PER_UNIT = {
    r"ns|nanoseconds?": "1e-9",
    r"[uµμ]s|[uµμ]secs?|microseconds?": "1e-6",
    r"ms|msecs?|millis|millisec(?:ond)?s?": "1e-3",
    r"s|secs?|seconds?|se[gk]|sekunden?|segundos?|secondes?": "1",
    r"m|mins?|minutes?|minuten|minutos?": "60",
    r"h|hrs?|hours?|stunden?|horas?|heures?": "3600",
    r"d|days?|tage?n?|d[ií]as?|jours?": "86400",
    r"weeks?": "604800",
}
_TERM = re.compile(rf"({_NUMBER})\s*([^\W\d_]+)\.?[\s,]*(?:and\s+)?")
_IEC_PREFIX = re.compile(r"l?t(?:ime)?#")
_ISO_8601 = re.compile(rf"p({_NUMBER}d)?(?:t((?:{_NUMBER}[hms])+))?")
_RHAPSODY_TIMEOUT = re.compile(rf"tm\s*\(\s*({_NUMBER})\s*\)")


def parse_duration(text: str) -> str | None:
    """Return `text` in seconds as an OCL literal, or None if it is not numbers with units."""
    text = text.strip().lower()
    if timeout := _RHAPSODY_TIMEOUT.fullmatch(text):
        text = f"{timeout[1]}ms"
    text = text.strip("()\"'; \t\n")
    if prefix := _IEC_PREFIX.match(text):
        text = text[prefix.end() :].replace("_", "")
    elif iso := _ISO_8601.fullmatch(text):
        text = "".join(iso.groups(""))
    total, index = Decimal(0), 0
    while term := _TERM.match(text, index):
        factors = (
            value for unit, value in _SECONDS_PER_UNIT.items() if re.fullmatch(unit, term[2])
        )
        if (factor := next(factors, None)) is None:
            return None
        total += Decimal(term[1].replace(",", ".")) * Decimal(factor)
        index = term.end()
    return f"{total.normalize():f}" if text and index == len(text) else None


def find_duration(text: str) -> str | None:
    """Return the seconds of the first duration in `text`, such as `30 s without input`."""
    terms = (parse_duration(term[0]) for term in _TERM.finditer(text.lower()))
    return next(filter(None, terms), None)
