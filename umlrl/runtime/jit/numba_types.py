"""Define Numba types for structs, raw pointers and ranges, and lower their operations.

A pointer has no reference count, no bounds and no negative indices, so passing one costs nothing.
"""

# mypy: allow-subclassing-any, allow-untyped-decorators

import operator
from collections.abc import Mapping
from typing import Any

from llvmlite import ir
from numba import types
from numba.core.typing import templates
from numba.extending import (
    infer_getattr,
    lower_builtin,
    lower_getattr_generic,
    lower_setattr_generic,
    models,
    register_model,
)

from ..core.buffers import get_struct_fields
from .structs import get_stored_fields

WORD = ir.IntType(64)


class PointerType(types.Type):
    """A pointer to items of type `dtype`. Pointers into different regions never overlap."""

    def __init__(self, dtype: types.Type, region: str) -> None:
        self.dtype, self.region = dtype, region
        super().__init__(f"Pointer({dtype}, {region})")

    def load_item(self, builder: ir.IRBuilder, pointer: ir.Value, index: ir.Value) -> ir.Value:
        """Emit `pointer[index]`."""
        return _tag_region(builder.load(builder.gep(pointer, [index], inbounds=True)), self.region)


class RangeType(types.SimpleIteratorType):
    """A range of integers or, with a `pointer_type`, the items at a range of indices."""

    def __init__(self, pointer_type: PointerType | None = None) -> None:
        self.pointer_type = pointer_type
        item_type = pointer_type.dtype if pointer_type else types.int64
        super().__init__(f"Range({pointer_type})", item_type)


class StructType(types.Type):
    """The address of a struct.

    Args:
        struct_class: The class that declares the fields.
        plant_key: The cache key of the plant for which the code is specialized, or "".
        constants: The values of the fields to inline.
        columns: The buffer field into which each column points, and the column's first index.
    """

    def __init__(
        self,
        struct_class: type,
        plant_key: str,
        constants: Mapping[str, Any],
        columns: Mapping[str, tuple[str, int]],
    ) -> None:
        self.fields = get_struct_fields(struct_class)
        self.word_indices = {name: i for i, name in enumerate(get_stored_fields(struct_class))}
        self.constants, self.columns = constants, columns
        class_name = f"{struct_class.__module__}.{struct_class.__qualname__}"
        super().__init__(f"Struct({class_name}, {plant_key})")

    def get_field_type(self, name: str) -> types.Type:
        """Return the Numba type of the field `name`."""
        field = self.fields[name]
        dtype = getattr(types, field.dtype)
        region = f"{self.name}.{field.alias_of or name}[]"
        return PointerType(dtype, region) if field.is_buffer else dtype

    def locate_field(
        self, context: Any, builder: ir.IRBuilder, struct: ir.Value, name: str
    ) -> ir.Value:
        """Emit the address of the word of the field `name`."""
        word = builder.gep(struct, [WORD(self.word_indices[name])], inbounds=True)
        return builder.bitcast(word, context.get_value_type(self.get_field_type(name)).as_pointer())

    def load_field(
        self, context: Any, builder: ir.IRBuilder, struct: ir.Value, name: str
    ) -> ir.Value:
        """Emit `struct.name`."""
        if name in self.constants:
            constant_type = context.typing_context.resolve_value_type(self.constants[name])
            return context.get_constant_generic(builder, constant_type, self.constants[name])
        if name in self.columns:
            base_name, first_index = self.columns[name]
            base = self.load_field(context, builder, struct, base_name)
            return builder.gep(base, [WORD(first_index)], inbounds=True)
        if base_name := self.fields[name].alias_of or "":
            # Deriving both views from one pointer lets an item stay in a register.
            base = self.load_field(context, builder, struct, base_name)
            return builder.bitcast(base, context.get_value_type(self.get_field_type(name)))
        load = builder.load(self.locate_field(context, builder, struct, name))
        return _tag_region(load, f"{self.name}.{name}")

    def copy_fields(
        self,
        context: Any,
        builder: ir.IRBuilder,
        source: ir.Value,
        destination: ir.Value,
        includes_buffers: bool,
    ) -> None:
        """Emit a copy of the numbers of `source`, and optionally of its buffer addresses."""
        for name in self.word_indices:
            if includes_buffers or not self.fields[name].is_buffer:
                word = builder.load(self.locate_field(context, builder, source, name))
                builder.store(word, self.locate_field(context, builder, destination, name))


@register_model(StructType)
class _StructModel(models.PrimitiveModel):
    def __init__(self, manager: Any, struct_type: StructType) -> None:
        super().__init__(manager, struct_type, WORD.as_pointer())


@register_model(PointerType)
class _PointerModel(models.PrimitiveModel):
    def __init__(self, manager: Any, pointer_type: PointerType) -> None:
        item_type = manager.lookup(pointer_type.dtype).get_value_type()
        super().__init__(manager, pointer_type, item_type.as_pointer())


def _tag_region(access: ir.Instruction, region: str) -> ir.Instruction:
    """Add alias metadata to a load or store, so that LLVM can keep other regions in registers."""
    module = access.module
    root = module.add_metadata(["regions"])
    node = module.add_metadata([region, root, WORD(0)])
    access.set_metadata("tbaa", module.add_metadata([node, node, WORD(0)]))
    return access


@infer_getattr
class _FieldTemplate(templates.AttributeTemplate):
    key = StructType

    def generic_resolve(self, struct_type: StructType, name: str) -> types.Type | None:
        if name in struct_type.constants:
            return self.context.resolve_value_type(struct_type.constants[name])
        if name in struct_type.columns:
            name, _ = struct_type.columns[name]
        return struct_type.get_field_type(name) if name in struct_type.fields else None


@lower_getattr_generic(StructType)
def _emit_get_field(
    context: Any, builder: ir.IRBuilder, struct_type: StructType, struct: ir.Value, name: str
) -> ir.Value:
    return struct_type.load_field(context, builder, struct, name)


@lower_setattr_generic(StructType)
def _emit_set_field(
    context: Any, builder: ir.IRBuilder, signature: Any, values: Any, name: str
) -> None:
    struct_type, (struct, value) = signature.args[0], values
    address = struct_type.locate_field(context, builder, struct, name)
    _tag_region(builder.store(value, address), f"{struct_type.name}.{name}")


@templates.infer_global(operator.getitem)
class _GetItemTemplate(templates.AbstractTemplate):
    def generic(self, argument_types: Any, keywords: Any) -> Any:
        pointer_type, index_type = argument_types
        if not isinstance(pointer_type, PointerType):
            return None
        if isinstance(index_type, RangeType):
            return RangeType(pointer_type)(pointer_type, index_type)
        is_integer = isinstance(index_type, types.Integer | types.Boolean)
        return pointer_type.dtype(pointer_type, types.int64) if is_integer else None


@templates.infer_global(operator.setitem)
class _SetItemTemplate(templates.AbstractTemplate):
    def generic(self, argument_types: Any, keywords: Any) -> Any:
        if isinstance(pointer_type := argument_types[0], PointerType):
            return types.none(pointer_type, types.int64, pointer_type.dtype)
        return None


@lower_builtin(operator.getitem, PointerType, types.Integer)
def _emit_get_item(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> ir.Value:
    return signature.args[0].load_item(builder, *values)


@lower_builtin(operator.setitem, PointerType, types.Integer, types.Number)
def _emit_set_item(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> None:
    pointer, index, value = values
    store = builder.store(value, builder.gep(pointer, [index], inbounds=True))
    _tag_region(store, signature.args[0].region)
