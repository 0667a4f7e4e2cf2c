"""Stores the model's frozen dataclasses as attributes that people can read and edit."""

import dataclasses
import functools
import typing
from typing import Any

from iree.compiler import ir

from ..model.size import Parameter, Size, Symbolic


def encode(value: Any) -> str:
    """A field that has its default is left out. A dynamic extent is `[operand, typical value]`."""
    if value is None:
        return "unit"
    if isinstance(value, Parameter):
        return encode((value.index, value.typical))
    if dataclasses.is_dataclass(value):
        fields = [(f.name, getattr(value, f.name), f.default) for f in dataclasses.fields(value)]
        return (
            "{" + ", ".join(f"{k} = {encode(v)}" for k, v, default in fields if v != default) + "}"
        )
    if isinstance(value, tuple):
        return "[" + ", ".join(map(encode, value)) + "]"
    return str(ir.StringAttr.get(value)) if isinstance(value, str) else str(value).lower()


def decode[T](kind: type[T], attribute: ir.Attribute) -> T:
    """Raises `ValueError` or `TypeError` if the attribute is not one of `kind`."""
    return typing.cast(T, _decode(kind, attribute))


@functools.cache
def _fields(kind: type) -> dict[str, Any]:
    return typing.get_type_hints(kind, localns={"Symbolic": Symbolic})


def _decode(kind: Any, attribute: ir.Attribute) -> Any:
    if kind == Size:
        if isinstance(attribute, ir.ArrayAttr):
            return Parameter(*_decode(tuple[int, ...], attribute))
        return _decode(int, attribute)
    if isinstance(kind, typing.TypeAliasType):
        return _decode(kind.__value__, attribute)
    if type(None) in typing.get_args(kind):
        return (
            None
            if isinstance(attribute, ir.UnitAttr)
            else _decode(typing.get_args(kind)[0], attribute)
        )
    if isinstance(kind, type) and dataclasses.is_dataclass(kind):
        hints = _fields(kind)
        named = {x.name: x.attr for x in ir.DictAttr(attribute)}
        if unknown := named.keys() - hints.keys():
            raise ValueError(f"there is no field {min(unknown)!r}")
        return kind(**{name: _decode(hints[name], x) for name, x in named.items()})
    if typing.get_origin(kind) is tuple:
        return tuple(_decode(typing.get_args(kind)[0], x) for x in ir.ArrayAttr(attribute))
    return {int: ir.IntegerAttr, bool: ir.BoolAttr, str: ir.StringAttr}[kind](attribute).value
