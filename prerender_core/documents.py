"""An answer as JSON: every field present, in snake_case, with null for what is unset.

Protobuf's own mapping leaves unset messages out and writes 64-bit numbers as strings.
"""

import base64
from typing import Any

from google.protobuf.descriptor import FieldDescriptor
from google.protobuf.message import Message
from google.protobuf.timestamp_pb2 import Timestamp

from prerender_core.clock import iso_time


def as_document(message: Message) -> dict[str, object]:
    return {field.name: _field(message, field) for field in message.DESCRIPTOR.fields}


def _field(message: Message, field: Any) -> object:
    value = getattr(message, field.name)
    if field.message_type and field.message_type.GetOptions().map_entry:
        values = field.message_type.fields_by_name["value"]
        return {key: _value(values, value[key]) for key in sorted(value)}
    if field.is_repeated:
        return [_value(field, item) for item in value]
    return None if field.has_presence and not message.HasField(field.name) else _value(field, value)


def _value(field: FieldDescriptor, value: object) -> object:
    match value:
        case Timestamp():
            return iso_time(value.ToMilliseconds() / 1000)
        case Message():
            return as_document(value)
        case bytes():
            return base64.b64encode(value).decode()
        case float() if value.is_integer():
            return int(value)
        case int() if field.enum_type:
            return field.enum_type.values_by_number[value].name
        case _:
            return value
