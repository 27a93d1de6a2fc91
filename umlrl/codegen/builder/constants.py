"""Pool the constants of a package: named numbers, tables, and the lists at the heap's start."""

import math
import struct
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace

from umlrl.analysis.objects import ObjectTable, is_class
from umlrl.codegen.builder.values import (
    PLACEHOLDER,
    CompiledValue,
    Number,
    is_integer,
    make_boolean,
    make_null,
    make_number,
)
from umlrl.codegen.identifiers import NameAllocator
from umlrl.codegen.ir.constructors import build_index, to_expression
from umlrl.codegen.ir.expressions import FALSE, TRUE, Expr, KernelType, NameExpr
from umlrl.codegen.ir.functions import ConstantSection, KernelConstant
from umlrl.interpreter.values import Collection, Object, Record
from umlrl.ir.model.metamodel import Class, Enumeration, EnumLiteral
from umlrl.ir.model.types import (
    BOOLEAN,
    REAL,
    STRING,
    VOID,
    CollectionType,
    TupleType,
    Type,
    get_element_type,
)
from umlrl.runtime.core.variables import INT64_MAX, NONE, UNDEFINED


class UnsupportedError(Exception):
    """A construct cannot be compiled. The caller that knows its location reports it."""


def get_parts(type_: Type) -> list[tuple[str, Type]]:
    """Return the parts of a tuple or data type in the model's order; other types have none."""
    if isinstance(type_, TupleType):
        return list(type_.parts)
    if isinstance(type_, Class) and not is_class(type_):
        attributes = type_.get_all_attributes().values()
        return [(part.name, part.type) for part in attributes if not part.derivation]
    return []


def get_sorted_parts(type_: Type) -> list[tuple[str, Type]]:
    """Return the parts of `type_` in the order in which the heap stores them."""
    return sorted(get_parts(type_), key=lambda part: part[0])


def is_list(type_: Type) -> bool:
    """Return whether a value of `type_` is the handle of a list in the heap."""
    return isinstance(type_, CollectionType) or bool(get_parts(type_))


def compute_nesting_mask(type_: Type) -> int:
    """Return the bit mask of the items of a list of `type_` that are lists themselves."""
    if isinstance(type_, CollectionType):
        return -is_list(type_.element)
    return sum(is_list(part) << index for index, (_, part) in enumerate(get_sorted_parts(type_)))


def describe_values(
    values: Sequence[object], type_: Type, expression: Expr = PLACEHOLDER
) -> CompiledValue:
    """Describe an `expression` that equals one of the interpreter's `values`."""
    scalars = values
    if isinstance(type_, CollectionType):
        collections = (value for value in dict.fromkeys(values) if isinstance(value, Collection))
        scalars = [item for collection in collections for item in collection.items]
    numbers = [scalar for scalar in scalars if isinstance(scalar, int | float)]
    strings = (value for value in values if isinstance(value, str))
    return CompiledValue(
        expression,
        type_,
        is_nullable=any(value is None for value in values),
        low=min(numbers, default=math.inf),
        high=max(numbers, default=-math.inf),
        has_null_items=any(scalar is None for scalar in scalars),
        strings=frozenset(strings) if type_ is STRING else None,
    )


class ConstantPool:
    """Encode the interpreter's values as words, and define the constants that hold them."""

    def __init__(self, objects: ObjectTable, names: NameAllocator, strings: Sequence[str]) -> None:
        self._objects, self._names = objects, names
        self.strings = {text: index for index, text in enumerate(strings)}
        """The index of each string. Sorted indices let strings compare as numbers."""
        self.heap: list[int] = []
        self._literals: dict[Enumeration, list[KernelConstant]] = {}
        self._definitions: dict[Hashable, KernelConstant] = {}
        self._handles: dict[tuple[int, ...], int] = {}
        self._collections: dict[tuple[int, Type], tuple[Collection, int]] = {}
        """Each encoded collection and its handle, by identity. Holding it keeps its `id` unique."""

    def encode(self, value: object, type_: Type) -> Number:
        """Return the word that a slot or a table stores for `value` of `type_`.

        Raises:
            UnsupportedError: If `type_` has no representation for `value`.
        """
        if value is None:
            return math.nan if type_ is REAL else UNDEFINED if is_integer(type_) else NONE
        if isinstance(value, int | float) and type_ is REAL:
            return float(value)
        if isinstance(value, Object) and is_class(type_):
            return self._objects.indices[value]
        if isinstance(value, EnumLiteral) and isinstance(type_, Enumeration):
            return value.index
        if isinstance(value, str) and type_ is STRING:
            return self.strings.setdefault(value, len(self.strings))
        if isinstance(value, int) and (type_ is BOOLEAN or is_integer(type_)):
            return int(value)
        if isinstance(value, Collection) and isinstance(type_, CollectionType):
            if (key := (id(value), type_)) not in self._collections:
                words = [self._encode_item(item, type_.element) for item in value.items]
                self._collections[key] = value, self.add_list(words, compute_nesting_mask(type_))
            return self._collections[key][1]
        if isinstance(value, Record) and (value.type is type_ or isinstance(type_, TupleType)):
            parts = dict(zip((name for name, _ in get_parts(value.type)), value.parts, strict=True))
            words = [self._encode_item(parts[name], part) for name, part in get_sorted_parts(type_)]
            return self.add_list(words, compute_nesting_mask(type_))
        raise UnsupportedError(f"values of unrelated types share the type {type_} here")

    def _encode_item(self, value: object, type_: Type) -> int:
        """Encode `value` as an item of a list, as the support function `encode_real` does."""
        word = self.encode(value, type_)
        if isinstance(word, int):
            return word
        if math.isnan(word):
            return UNDEFINED
        bits: int = struct.unpack("q", struct.pack("d", word + 0.0))[0]
        return bits if bits >= 0 else bits ^ INT64_MAX

    def add_list(self, words: Sequence[int], nesting_mask: int = 0) -> int:
        """Return the handle of a constant list of `words`, adding it to the heap if it is new."""
        layout = (nesting_mask, len(words), len(words), *words)
        if layout not in self._handles:
            self._handles[layout] = len(self.heap) + 2
            self.heap += layout
        return self._handles[layout]

    def compile_constant(
        self, value: object, type_: Type, hint: str = "", comment: str = ""
    ) -> CompiledValue:
        """Compile the interpreter's `value`. A number is named only if there is a `hint`."""
        if value is None or type_ is VOID:
            return make_null(type_)
        word = self.encode(value, type_)
        if type_ is BOOLEAN:
            return make_boolean(TRUE if value else FALSE)
        if isinstance(value, EnumLiteral):
            return CompiledValue(self._define_literal(value), type_)
        if isinstance(value, Object):
            return CompiledValue(self.define_number(value, value.name, word, str(value.cls)), type_)
        if isinstance(value, int | float):
            number = make_number(word, type_)
            if not hint:
                return number
            return number.with_expression(self.define_number((hint, word), hint, word, comment))
        hint = hint or (f"text {value}" if isinstance(value, str) else "constants")
        symbol = self.define_number((hint, type_, word), hint, word, comment or str(type_))
        result = describe_values([value], type_, symbol)
        if isinstance(value, Collection) and is_class(element := get_element_type(type_)):
            words = [self.encode(item, element) for item in value.items]
            first = int(words[0]) if words else 0
            if words == list(item_range := range(first, first + len(words))) and first >= 0:
                return replace(result, item_range=item_range)
        return result

    def define_number(self, key: Hashable, hint: str, word: Number, comment: str) -> NameExpr:
        """Return the constant for `key`, defining it as `word` with a name like `hint` if new."""
        if key not in self._definitions:
            symbol = self._create_symbol(hint, to_expression(word).type)
            self._definitions[key] = KernelConstant(symbol, word, comment)
        return self._definitions[key].symbol

    def define_table(
        self, key: Hashable, hint: str, words: Sequence[Number], comment: str
    ) -> NameExpr:
        """Return the table for `key`, defining it as `words` with a name like `hint` if new."""
        if key not in self._definitions:
            is_real = any(isinstance(word, float) for word in words)
            array_type = KernelType.FLOAT_ARRAY if is_real else KernelType.INT_ARRAY
            symbol = self._create_symbol(hint, array_type)
            self._definitions[key] = KernelConstant(symbol, list(words), comment)
        return self._definitions[key].symbol

    def look_up_objects(
        self, lists: Mapping[Object, list[Object]], this: CompiledValue, hint: str
    ) -> Expr:
        """Build the handle of the constant list that `lists` has for the object `this`."""
        assert isinstance(this.type, Class)
        key, objects = id(lists), self._objects
        if key not in self._definitions:
            handles = [self.add_list([])] * len(objects.get_hierarchy_objects(this.type))
            for owner, items in lists.items():
                handles[objects.indices[owner]] = self.add_list(objects.get_indices(items))
            self.define_table(key, hint, handles, "A list of objects for each object")
        return build_index(self._definitions[key].symbol, this)

    def _define_literal(self, literal: EnumLiteral) -> NameExpr:
        enumeration = literal.enumeration
        if enumeration not in self._literals:
            self._literals[enumeration] = [
                KernelConstant(self._create_symbol(f"{enumeration} {sibling}"), sibling.index)
                for sibling in enumeration.literals
            ]
        return self._literals[enumeration][literal.index].symbol

    def _create_symbol(self, hint: str, type_: KernelType = KernelType.INT) -> NameExpr:
        return NameExpr(self._names.allocate(hint, is_constant=True), type_)

    def build_sections(self) -> list[ConstantSection]:
        """Return a section for each enumeration in use, and one for all other definitions."""
        sections = [
            ConstantSection(enumeration.name, tuple(literals), keeps_unused=True)
            for enumeration, literals in self._literals.items()
        ]
        heading = "Constants, and tables indexed by object and argument"
        return [*sections, ConstantSection(heading, tuple(self._definitions.values()))]
