"""A Schema Registry on loopback, with the few calls of the published API that a client makes."""

import json
import re
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.serialization import MessageField, SerializationContext


class Registry:
    """Set `outage` to an HTTP status, or to "hang up", to make it fail."""

    def __init__(self):
        self.schemas, self.subjects, self.requests, self.outage = [], {}, [], None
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

    def answer(self, path, posted):
        if posted is not None:
            self.add(path.split("/")[2], **posted)
            return 200, self.schemas[-1]
        if found := re.fullmatch(r"/subjects/(.+)/versions/1", path):
            return 200, self.subjects[found[1]]
        for schema in self.schemas:
            if path in (f"/schemas/ids/{schema['id']}", f"/schemas/guids/{schema['guid']}"):
                return 200, schema
        if path.startswith("/schemas/"):
            return 404, {"error_code": 40403, "message": "Schema not found"}
        return 404, {"error_code": 404, "message": "HTTP 404 Not Found"}


def _handler(registry):
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self, posted=None):
            registry.requests.append((self.path, self.headers.get("Authorization")))
            if registry.outage == "hang up":
                return
            failure = registry.outage, {"error_code": 50001, "message": "Error in the backend data store"}
            status, content = failure if registry.outage else registry.answer(self.path.split("?")[0], posted)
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
