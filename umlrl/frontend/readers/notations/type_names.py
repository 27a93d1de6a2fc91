"""Map the type names of programming languages and libraries to OCL's primitive types."""

import re
from functools import lru_cache

from umlrl.ir.model.types import ANY, BOOLEAN, INTEGER, REAL, STRING, VOID, Type

_PRIMITIVE_NAMES = {
    BOOLEAN: r"bool(ean)?",
    INTEGER: r"(un)?signed|((un)?signed )?((short|long|long long) int|int|short|long|long long)"
    r"|(big|unlimited)?integer|(unlimited)?natural|[us]?byte|(ul|[usdl]|ud|us)?int(\d+(_t)?)?"
    r"|u(long|short)|size_t",
    REAL: r"l?real|float(32|64)?|(long )?double|(big)?decimal|number",
    STRING: r"(character)?string|str|char(acter)?|(const )?char ?\*|text",
    VOID: r"void",
    ANY: r"oclany|<undefined>|",
}
# Ecore, Rhapsody and Qt add a prefix, as in `EInt`, `RhpString` and `QString`.
_PRIMITIVE_PATTERNS = {
    type_: re.compile(rf"(?:{names})|(?:e|rhp|q)(?:{names.rstrip('|')})(?:object)?")
    for type_, names in _PRIMITIVE_NAMES.items()
}


@lru_cache(maxsize=4096)
def find_primitive_type(name: str) -> Type | None:
    """Return the OCL type that `name`, such as `uint8_t` or `java.lang.String`, denotes."""
    name = re.split(r"::|\.", name)[-1].lower().strip()
    types = (type_ for type_, pattern in _PRIMITIVE_PATTERNS.items() if pattern.fullmatch(name))
    return next(types, None)
