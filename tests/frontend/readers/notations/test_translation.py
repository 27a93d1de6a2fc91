"""Texts without a declared language are read as OCL or SOIL, or else translated from C."""

import pytest
from frontend.readers.samples import (
    build_pump,
    build_transition,
    get_last_transition,
    read_valid_sample,
)


@pytest.mark.parametrize(
    ("guard", "ocl"),
    [
        ("a > 0 and not p", "a > 0 and not p"),
        ("[a / 2 > 1]", "a / 2 > 1"),
        ("p || q && a != 0", "p or (q and (a <> 0))"),
        ("!p == q", "(not p) = q"),
        ("a / 2 == b % 3", "(a div 2) = (b).mod(3)"),
        ("a", "a <> 0"),
        ("this->a >= 0x10", "self.a >= 16"),
        ("NOT p AND q", "(not p) and q"),
    ],
)
def test_guard_is_read_as_ocl_or_else_as_c(tmp_path, guard, ocl):
    assert (
        get_last_transition(
            read_valid_sample(tmp_path, build_pump(build_transition("Off", "On", "go", guard)))
        ).guard.text
        == ocl
    )


@pytest.mark.parametrize(
    ("effect", "soil"),
    [
        ("a := a + 1", "a := a + 1"),
        ("a = 0; p = 1;", "self.a := 0; self.p := true"),
        ("--a", "self.a := a - 1"),
        ("a *= b + 1 // twice", "self.a := a * (b + 1)"),
        (
            "if (a) b++; else { p = TRUE; }",
            "if a <> 0 then self.b := b + 1 else self.p := true end",
        ),
    ],
)
def test_effect_is_read_as_soil_or_else_as_c(tmp_path, effect, soil):
    actual = get_last_transition(
        read_valid_sample(tmp_path, build_pump(build_transition("Off", "On", "go", effect=effect)))
    ).effect.text
    assert actual.replace("self.", "") == soil.replace("self.", "")
