"""Checks the names and parameters in the tables of docs/api.md against the code."""

import inspect
import pkgutil
import re

import pytest
from paths import ROOT

import umlrl

TEXT = (ROOT / "docs" / "api.md").read_text(encoding="utf-8")
ENTRIES = [
    (owner, name, re.findall(r"\w+", parameters))
    for owner, table in re.findall(r"<!-- api: (\S+) -->\n((?:\|.*\n)+)", TEXT)
    for cell in re.findall(r"^\|(.*?) \|", table, re.MULTILINE)
    for name, parameters in re.findall(r"`([\w.]+)(?:\((.*?)\))?`", cell)
]


@pytest.mark.parametrize(("owner", "name", "parameters"), ENTRIES)
def test_documented_name_exists_with_its_parameters_in_order(owner, name, parameters):
    try:
        member = pkgutil.resolve_name(f"{owner}.{name}")
    except AttributeError:
        # A class does not have its instances' attributes, so they are looked up in its source.
        bases = pkgutil.resolve_name(owner).__mro__
        source = "".join(inspect.getsource(base) for base in bases if "umlrl" in base.__module__)
        assert re.search(rf"self\.{name}\b|^    {name}:", source, re.MULTILINE)
        return
    if parameters:
        actual = inspect.signature(member).parameters
        assert [parameter for parameter in actual if parameter in parameters] == parameters


def test_every_exported_name_is_documented():
    assert set(umlrl.__all__) <= {name for owner, name, _ in ENTRIES if owner == "umlrl"}
