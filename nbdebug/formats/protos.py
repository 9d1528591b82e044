"""Protobuf messages declared in Python, in a private pool that cannot clash with TensorFlow's."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

_Field = descriptor_pb2.FieldDescriptorProto


def declare(
    package: str,
    messages: Mapping[str, str],
    enums: Mapping[str, Mapping[str, int]] | None = None,
) -> dict[str, Any]:
    """Make proto3 message classes, by name, from their fields.

    Fields are separated by semicolons, and each is one of:

        string name 1
        repeated NodeDef node 2
        map string AttrValue attr 5
        oneof value int64 i 3
    """
    enums = enums or {}
    file = descriptor_pb2.FileDescriptorProto(
        name=f"{package}.proto", package=package, syntax="proto3"
    )
    for name, values in enums.items():
        enum = file.enum_type.add(name=name)
        for label, number in values.items():
            enum.value.add(name=label, number=number)
    kinds = dict.fromkeys(messages, _Field.TYPE_MESSAGE) | dict.fromkeys(enums, _Field.TYPE_ENUM)
    for name, fields in messages.items():
        message = file.message_type.add(name=name)
        for text in filter(str.strip, fields.split(";")):
            _declare_field(message, text.split(), kinds)
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return {
        name: message_factory.GetMessageClass(pool.FindMessageTypeByName(f"{package}.{name}"))
        for name in messages
    }


def _declare_field(message: Any, words: list[str], kinds: Mapping[str, Any]) -> None:
    *modifiers, type_name, name, number = words
    if modifiers[:1] == ["map"]:
        entry = message.nested_type.add(name=name.title().replace("_", "") + "Entry")
        entry.options.map_entry = True
        _add_field(entry, modifiers[1], "key", 1, kinds)
        _add_field(entry, type_name, "value", 2, kinds)
        field = _add_field(
            message, entry.name, name, int(number), {entry.name: _Field.TYPE_MESSAGE}
        )
    else:
        field = _add_field(message, type_name, name, int(number), kinds)
    if modifiers[:1] == ["oneof"]:
        groups = [group.name for group in message.oneof_decl]
        if modifiers[1] not in groups:
            groups.append(message.oneof_decl.add(name=modifiers[1]).name)
        field.oneof_index = groups.index(modifiers[1])
    elif modifiers:
        field.label = _Field.LABEL_REPEATED


def _add_field(
    message: Any, type_name: str, name: str, number: int, kinds: Mapping[str, Any]
) -> Any:
    field = message.field.add(name=name, number=number, label=_Field.LABEL_OPTIONAL)
    if type_name in kinds:
        field.type, field.type_name = kinds[type_name], type_name
    else:
        field.type = _Field.Type.Value(f"TYPE_{type_name.upper()}")
    return field
