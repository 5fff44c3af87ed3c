"""What the classes of wire.py are made of: descriptions of their fields, in the form that Thrift's library reads."""

from __future__ import annotations

import enum
from typing import TYPE_CHECKING, Any, ClassVar, Generic, TypeVar

from thrift.Thrift import TType

if TYPE_CHECKING:
    # Thrift has no annotations, and a type checker allows any attribute on a class whose base it does not know.
    class TFrozenBase:
        @classmethod
        def read(cls, protocol: object) -> Any: ...
        def write(self, protocol: object) -> None: ...
else:
    from thrift.protocol.TBase import TFrozenBase

Schema = tuple[int, Any]

BOOL: Schema = (TType.BOOL, None)
I32: Schema = (TType.I32, None)
I64: Schema = (TType.I64, None)
DOUBLE: Schema = (TType.DOUBLE, None)
STRING: Schema = (TType.STRING, "UTF8")
BINARY: Schema = (TType.STRING, "BINARY")


class Enum(enum.IntEnum):
    def __str__(self) -> str:
        return self.name

    def __format__(self, spec: str) -> str:
        return format(self.name, spec)

    @classmethod
    def _missing_(cls, value: Any) -> Enum:
        """A newer cluster may know more members."""
        member = int.__new__(cls, value)
        member._name_, member._value_ = f"UNKNOWN_{value}", value
        return member


class Struct(TFrozenBase):
    thrift_spec: ClassVar[tuple[Any, ...]]

    def _name_numbers(self, **enums: type[Enum]) -> None:
        """Thrift reads an enum as a plain number."""
        for name, members in enums.items():
            if (number := getattr(self, name)) is not None:
                object.__setattr__(self, name, members(number))


def struct(of: type[Struct]) -> Schema:
    return TType.STRUCT, [of, of.thrift_spec]


def list_of(item: Schema) -> Schema:
    return TType.LIST, (*item, False)


def set_of(item: Schema) -> Schema:
    return TType.SET, (*item, False)


def map_of(key: Schema, value: Schema) -> Schema:
    return TType.MAP, (*key, *value, False)


def fields(*members: tuple[int, str, Schema]) -> tuple[Any, ...]:
    by_number = {number: (number, kind, name, details, None) for number, name, (kind, details) in members}
    return tuple(by_number.get(number) for number in range(max(by_number, default=-1) + 1))


Request = TypeVar("Request", bound=Struct)
Response = TypeVar("Response", bound=Struct)


class Method(Generic[Request, Response]):
    def __init__(self, name: str, request: type[Request], response: type[Response]) -> None:
        self.name, self.request, self.response = name, request, response
