"""Decode Avro, Protobuf and JSON Schema messages to JSON, by Confluent's deserializers (the extra `registry`)."""

import json
from base64 import b64decode, b64encode
from collections.abc import Callable, Container, Iterator, Mapping
from contextlib import contextmanager
from datetime import date
from functools import lru_cache
from io import BytesIO
from typing import Any

from confluent_kafka.schema_registry import Schema, SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroDeserializer
from confluent_kafka.schema_registry.common.serde import SchemaId
from confluent_kafka.schema_registry.error import SchemaRegistryError
from confluent_kafka.schema_registry.json_schema import JSONDeserializer
from confluent_kafka.schema_registry.protobuf import ProtobufDeserializer
from google.protobuf import descriptor_pb2, descriptor_pool, json_format, message_factory

from er_monitor.errors import InputError, NotFound, SourceUnavailable, UsageError

Decode = Callable[[bytes], bytes]

_SCHEMAS_KEPT = 1000
_NO_SUCH_SCHEMA = 40403
_NO_SUCH_ROUTE = (400, 404, 405)


def _as_text(value: object) -> str:
    """Convert a value of one of Avro's logical types to text for JSON."""
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    return value.isoformat() if isinstance(value, date) else str(value)


def _with_base64_decimals(value: Any) -> Any:
    """Spell the bytes of Debezium's VariableScaleDecimal in base64, as its JSON does."""
    if not isinstance(value, dict):
        return value
    if value.keys() == {"scale", "value"} and isinstance(value["value"], bytes):
        return value | {"value": b64encode(value["value"]).decode()}
    return {name: _with_base64_decimals(each) for name, each in value.items()}


_to_json = json.JSONEncoder(default=_as_text).encode


class _Client(SchemaRegistryClient):
    """A registry client that raises our errors, so that a registry failure is never taken for a bad message."""

    _has_guids = False  # whether it has been seen to look schemas up by GUID, which older registries cannot

    @contextmanager
    def _translating_errors(self, not_found: Container[int] = ()) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # its own, those of its HTTP library, and whatever a proxy's page causes
            if isinstance(error, SchemaRegistryError) and (
                error.error_code == _NO_SUCH_SCHEMA or error.http_status_code in not_found
            ):
                raise NotFound("the schema registry does not know its schema; check schema_registry_url") from None
            cause = f"it answers {error.http_status_code}" if isinstance(error, SchemaRegistryError) else error
            raise SourceUnavailable(f"the schema registry at {self.config()['url']} cannot be read: {cause}") from None

    def get_schema(self, *arguments: Any, **options: Any) -> Any:
        with self._translating_errors():
            return super().get_schema(*arguments, **options)

    def get_schema_by_guid(self, *arguments: Any, **options: Any) -> Any:
        with self._translating_errors(() if self._has_guids else _NO_SUCH_ROUTE):
            schema = super().get_schema_by_guid(*arguments, **options)
        self._has_guids = True
        return schema

    def get_version(self, *arguments: Any, **options: Any) -> Any:
        with self._translating_errors():
            return super().get_version(*arguments, **options)


class Registry:
    """Decodes each message by the schema that it was written with, so a topic may mix versions and formats."""

    def __init__(self, settings: Mapping[str, Any]) -> None:
        config = {"url": settings["schema_registry_url"], "timeout": 5, "max.retries": 0}
        if user := settings.get("schema_registry_username"):
            config["basic.auth.user.info"] = f"{user}:{settings.get('schema_registry_password', '')}"
        if authority := settings.get("schema_registry_cafile"):
            config["ssl.ca.location"] = authority
        try:
            # A client keeps one form of each schema, and Protobuf's is needed in a second.
            self._client, self._compiled = _Client(config), _Client(config)
        except (OSError, ValueError) as error:
            raise UsageError(f"the schema_registry_ settings cannot be used: {error}") from None
        self._decoder = lru_cache(_SCHEMAS_KEPT)(self._new_decoder)

    def decode(self, message: bytes) -> bytes:
        """Decode a framed message to one line of JSON.

        Raises:
            SourceUnavailable: The registry cannot be reached.
            NotFound: The registry does not have the schema.
            InputError: The message does not fit its schema.
        """
        try:
            return self._decoder(message[: 17 if message[0] else 5])(message)
        except InputError:
            raise
        except Exception as error:  # the three libraries have no base in common. Their messages may quote a value
            raise InputError(f"the message does not fit its schema ({type(error).__name__})") from None

    def _new_decoder(self, frame: bytes) -> Decode:
        (name := SchemaId("AVRO")).from_bytes(BytesIO(frame))
        schema = self._fetch(self._client, name, None)
        if schema.schema_type == "PROTOBUF":
            return self._protobuf(self._fetch(self._compiled, name, "serialized"))
        if schema.schema_type == "JSON":
            # The text is kept as it was written, so that an id loses no digit. Our own checks follow.
            config = {"validate": False, "subject.name.strategy": lambda *_: None}  # only the writer's schema counts
            text = JSONDeserializer(None, None, self._client, config, json_decode=bytes)
            return lambda message: text(message).replace(b"\n", b" ")
        avro = AvroDeserializer(self._client)
        if "VariableScaleDecimal" in (schema.schema_str or ""):
            return lambda message: _to_json(_with_base64_decimals(avro(message))).encode()
        return lambda message: _to_json(avro(message)).encode()

    @staticmethod
    def _fetch(client: _Client, name: SchemaId, form: str | None) -> Schema:
        if name.id is None:
            return client.get_schema_by_guid(str(name.guid), fmt=form)
        return client.get_schema(name.id, fmt=form)

    def _protobuf(self, schema: Schema) -> Decode:
        """Return a decoder for a Protobuf schema. It builds the message classes that the deserializer needs."""
        pool = descriptor_pool.DescriptorPool()
        file = self._add_file(pool, "the message's schema", schema)

        @lru_cache(_SCHEMAS_KEPT)
        def deserializer(first: int = 0, *nested: int) -> ProtobufDeserializer:
            kind = file.message_type[first]
            names = [file.package, kind.name]
            for index in nested:
                names.append((kind := kind.nested_type[index]).name)
            descriptor = pool.FindMessageTypeByName(".".join(filter(None, names)))
            return ProtobufDeserializer(message_factory.GetMessageClass(descriptor))

        def decode(message: bytes) -> bytes:
            (name := SchemaId("PROTOBUF")).from_bytes(BytesIO(message))
            parsed = deserializer(*name.message_indexes or ())(message)
            # A score of 0 and a match of false are not on the wire.
            fields = json_format.MessageToDict(
                parsed,
                always_print_fields_with_no_presence=True,
                preserving_proto_field_name=True,
                descriptor_pool=pool,
            )
            return _to_json(fields).encode()

        return decode

    def _add_file(self, pool: Any, name: str, schema: Schema | None) -> Any:
        """Add a .proto file after those that it imports. With no schema, it is one that Google or Confluent ships."""
        if schema:
            compiled = b64decode(schema.schema_str or "")
        else:
            compiled = descriptor_pool.Default().FindFileByName(name).serialized_pb
        file = descriptor_pb2.FileDescriptorProto.FromString(compiled)
        file.name = name
        references = {each.name: each for each in (schema and schema.references) or ()}
        for imported in file.dependency:
            try:
                pool.FindFileByName(imported)
            except KeyError:
                place = references.get(imported)
                found = place and self._compiled.get_version(place.subject, place.version, True, "serialized").schema
                self._add_file(pool, imported, found)
        pool.Add(file)
        return file
