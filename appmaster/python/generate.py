#!/usr/bin/env python3
"""Writes heddle/wire.py from thrift/*.thrift. Run it after changing the IDL; a test fails until you have.

Thrift's compiler reads the IDL. Its own Python output has no types, so this writes dataclasses from its XML. The
result is committed, which spares pip the compiler. It holds the methods that the package calls, and what they carry.
"""

import re
import subprocess
import tempfile
import textwrap
from pathlib import Path
from xml.etree.ElementTree import Element, parse

HERE = Path(__file__).resolve().parent
IDL = HERE.parents[1] / "thrift"
TARGET = HERE / "heddle" / "wire.py"

HEADER = '''\
# Written by appmaster/python/generate.py from thrift/*.thrift. Do not edit.
"""The structs and methods of Heddle's protocols."""

from __future__ import annotations

from dataclasses import dataclass, field

from . import _schema as s
'''

#: The annotation, the default and the schema of each plain type.
PLAIN = {
    "bool": ("bool", "False", "s.BOOL"),
    "i32": ("int", "0", "s.I32"),
    "i64": ("int", "0", "s.I64"),
    "double": ("float", "0.0", "s.DOUBLE"),
    "string": ("str", '""', "s.STRING"),
    "binary": ("bytes", 'b""', "s.BINARY"),
}


def read_idl() -> dict[str, Element]:
    """The enums, structs and methods of every file, by name."""
    with tempfile.TemporaryDirectory() as folder:
        for path in IDL.glob("*.thrift"):
            subprocess.run(["thrift", "--gen", "xml:no_namespaces", "-out", folder, path], check=True)
        elements = [element for path in sorted(Path(folder).iterdir()) for element in parse(path).iter()]
    return {each.attrib["name"]: each for each in elements if each.tag in ("enum", "struct", "exception", "method")}


def docstring(element: Element, indent: str = "    ") -> list[str]:
    text = " ".join(element.get("doc", "").split()).replace("\\", "\\\\")
    quoted = f'"""{text} """' if text.endswith('"') else f'"""{text}"""'
    return textwrap.wrap(quoted, 120, initial_indent=indent, subsequent_indent=indent) if text else []


class Module:
    def __init__(self) -> None:
        self.idl = read_idl()
        #: Each class follows those that it uses.
        self.classes: dict[str, list[str]] = {}

    def describe(self, typed: Element) -> tuple[str, str, str]:
        """As in PLAIN."""
        kind = typed.attrib["type"]
        if kind == "id":
            name = typed.attrib["type-id"]
            is_enum = self.idl[name].tag == "enum"
            if name not in self.classes:
                self.classes[name] = self.enum(name) if is_enum else self.struct(name)
            if is_enum:
                return name, f"{name}.{self.idl[name][0].attrib['name']}", "s.I32"
            return name, f"field(default_factory={name})", f"s.struct({name})"
        if kind in ("list", "set"):
            item, _, schema = self.describe(typed[0])
            return f"{kind}[{item}]", f"field(default_factory={kind})", f"s.{kind}_of({schema})"
        if kind == "map":
            key, value = self.describe(typed[0]), self.describe(typed[1])
            return f"dict[{key[0]}, {value[0]}]", "field(default_factory=dict)", f"s.map_of({key[2]}, {value[2]})"
        return PLAIN[kind]

    def enum(self, name: str) -> list[str]:
        lines = [f"class {name}(s.Enum):", *docstring(self.idl[name])]
        for member in self.idl[name]:
            lines += [f"    {member.attrib['name']} = {member.attrib['value']}", *docstring(member)]
        return lines

    def struct(self, name: str) -> list[str]:
        lines = ["@dataclass(frozen=True)", f"class {name}(s.Struct):", *docstring(self.idl[name])]
        schemas, enums = [], []
        for member in self.idl[name]:
            key = member.attrib["name"]
            annotation, default, schema = self.describe(member)
            if annotation in self.idl and self.idl[annotation].tag == "enum":
                enums.append(f"{key}={annotation}")
            if member.get("required") == "optional":
                annotation, default = f"{annotation} | None", "None"
            elif (given := member.find("default/*")) is not None:
                default = f"{annotation}({given.text if given.tag != 'string' else repr(given.text)})"
            lines += [f"    {key}: {annotation} = {default}", *docstring(member)]
            schemas.append(f'        ({member.attrib["field-id"]}, "{key}", {schema}),')
        lines += ["", "    thrift_spec = s.fields(", *schemas, "    )"]
        if enums:
            lines += ["", "    def __post_init__(self) -> None:", f"        self._name_numbers({', '.join(enums)})"]
        return lines

    def method(self, name: str) -> list[str]:
        response, request, _ = (self.describe(part)[0] for part in self.idl[name])
        return [f'{name} = s.Method("{name}", {request}, {response})', *docstring(self.idl[name], "")]


def generate() -> str:
    sources = "".join(path.read_text() for path in TARGET.parent.glob("*.py") if path != TARGET)
    module = Module()
    used = sorted(set(re.findall(r"\bwire\.([a-z_]+)", sources)) & module.idl.keys())
    methods = [line for name in used for line in module.method(name)]
    return "\n\n".join([HEADER, *("\n".join(lines) + "\n" for lines in (*module.classes.values(), methods))])


if __name__ == "__main__":
    TARGET.write_text(generate())
