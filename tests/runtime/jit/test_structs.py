"""The layout of a struct depends on its annotations' values, and not on any spelling."""

from typing import Annotated

from umlrl.runtime.core import buffers
from umlrl.runtime.core.buffers import (
    AliasOf,
    Float64Buffer,
    Int64Buffer,
    allocate_words,
    get_struct_fields,
)
from umlrl.runtime.core.state import State
from umlrl.runtime.jit.loops import call_compiled

Words = Int64Buffer


class Base:
    count: int


class Views(Base):
    bits: Words
    numbers: Annotated[Float64Buffer, AliasOf("bits")]
    real_bits: Float64Buffer
    label: str

    def __init__(self):
        self.count = 0
        self.bits, self.numbers = allocate_words(1)
        _, self.real_bits = allocate_words(1)


def reinterpret_float(views: Views) -> int:
    views.bits[0] = 0
    views.numbers[0] = 1.0
    views.real_bits[0] = 2.0
    views.count += 1
    return views.bits[0]


def test_aliased_buffers_share_memory_and_others_do_not():
    views = Views()
    assert call_compiled(reinterpret_float, views) == 0x3FF << 52
    assert (views.count, views.numbers[0], views.real_bits[0]) == (1, 1.0, 2.0)


def test_inherited_fields_come_first_and_other_types_are_omitted():
    assert list(get_struct_fields(Views)) == ["count", "bits", "numbers", "real_bits"]


def test_string_and_qualified_annotations_give_the_same_layout():
    class Plain:
        items: Int64Buffer

    class Qualified:
        items: buffers.Int64Buffer

    quoted = type("Quoted", (), {"__annotations__": {"items": "Words"}, "__module__": __name__})
    assert get_struct_fields(Plain) == get_struct_fields(Qualified) == get_struct_fields(quoted)


def test_state_declares_every_overlap_of_its_buffers(tank):
    state, fields = tank.create_state(), get_struct_fields(State)
    owners = {}
    for name, field in fields.items():
        if field.is_buffer:
            owner = owners.setdefault(id(getattr(state, name).obj), name)
            assert owner == (field.alias_of or name), f"{name} must be an AliasOf({owner!r})"
