"""A Schema Registry on loopback, with the few calls of the published API that a client makes."""

import json
import re
import uuid
from base64 import b64encode
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.serialization import MessageField, SerializationContext
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory, text_format, timestamp_pb2


class Registry:
    """Set `outage` to an HTTP status, or to "hang up", to make it fail."""

    def __init__(self):
        self.schemas, self.subjects, self.requests, self.outage = [], {}, [], None
        self.knows_guids = True
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _handler(self))
        self.url = f"http://127.0.0.1:{self._server.server_port}"

    def __enter__(self):
        Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    def add(self, subject, **schema):
        """Returns the bytes that frame a message with this schema."""
        number = len(self.schemas) + 1
        self.schemas.append(
            {**schema, "id": number, "guid": str(uuid.UUID(int=number)), "subject": subject, "version": 1}
        )
        self.subjects[subject] = self.schemas[-1]
        return b"\0" + number.to_bytes(4)

    def writer(self, schema):
        """Confluent's own serializer, as a function of a record."""
        conf = {"subject.name.strategy.type": "TOPIC"}
        serializer = AvroSerializer(SchemaRegistryClient({"url": self.url}), json.dumps(schema), conf=conf)
        return lambda record: serializer(record, SerializationContext("sensors", MessageField.VALUE))

    def protobuf_writer(self, sensors):
        """A function of a record, framed as Confluent's serializer does it."""
        kind = protobuf_type(sensors)
        frame = self.add("value", schemaType="PROTOBUF", schema=compiled(kind.DESCRIPTOR.file))
        return lambda record: frame + b"\0" + kind(**record).SerializeToString()

    def answer(self, path, query, posted):
        if path.startswith("/schemas/guids") and not self.knows_guids:
            return 404, {"error_code": 404, "message": "HTTP 404 Not Found"}
        if posted is not None:
            self.add(path.split("/")[2], **posted)
            return 200, self.schemas[-1]
        if found := re.fullmatch(r"/subjects/(.+)/versions/1", path):
            return 200, _in_form(self.subjects[found[1]], query)
        for schema in self.schemas:
            if path in (f"/schemas/ids/{schema['id']}", f"/schemas/guids/{schema['guid']}"):
                return 200, _in_form(schema, query)
        if path.startswith("/schemas/"):
            return 404, {"error_code": 40403, "message": "Schema not found"}
        return 404, {"error_code": 404, "message": "HTTP 404 Not Found"}


def _in_form(schema, query):
    """A registry gives Protobuf as text unless it is asked to compile it."""
    as_text = schema.get("schemaType") == "PROTOBUF" and "format=serialized" not in query
    return schema | {"schema": 'syntax = "proto3";'} if as_text else schema


def compiled(file):
    return b64encode(file.serialized_pb).decode()


def protobuf_type(sensors):
    """Its sensors are optional doubles, and its time is a Timestamp."""
    fields = [f'name: "{s}" number: {i + 2} type: TYPE_DOUBLE' for i, s in enumerate(sensors)]
    fields.append('name: "time" number: 1 type: TYPE_MESSAGE type_name: ".google.protobuf.Timestamp"')
    members = " ".join(f"field {{ {field} label: LABEL_OPTIONAL }}" for field in fields)
    text = f'name: "r.proto" dependency: "google/protobuf/timestamp.proto" message_type {{ name: "R" {members} }}'
    return message_factory.GetMessageClass(protobuf_pool(text).FindMessageTypeByName("R"))


def protobuf_pool(*files):
    """Of file descriptors in the text format."""
    pool = descriptor_pool.DescriptorPool()
    pool.AddSerializedFile(timestamp_pb2.DESCRIPTOR.serialized_pb)
    for text in files:
        pool.Add(text_format.Parse(text, descriptor_pb2.FileDescriptorProto()))
    return pool


def _handler(registry):
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self, posted=None):
            registry.requests.append((self.path, self.headers.get("Authorization")))
            if registry.outage == "hang up":
                return
            failure = registry.outage, {"error_code": 50001, "message": "Error in the backend data store"}
            status, content = (
                failure if registry.outage else registry.answer(*self.path.partition("?")[::2], posted)
            )
            body = json.dumps(content).encode()
            self.send_response(status)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def do_POST(self):
            self.do_GET(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))

        def log_message(self, *_):
            pass

    return Handler


def reading_schema(sensors):
    time = {"name": "time", "type": {"type": "long", "logicalType": "timestamp-millis"}}
    return {
        "type": "record",
        "name": "Reading",
        "fields": [time, *({"name": s, "type": ["null", "double"]} for s in sensors)],
    }
