"""A gRPC service on loopback, declared here so that no test needs protoc. Every answer of it differs."""

import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import grpc
from google.protobuf import (  # noqa: F401 - the declaration imports their types
    any_pb2,
    descriptor_pb2,
    descriptor_pool,
    message_factory,
    struct_pb2,
    text_format,
    timestamp_pb2,
)

_DECLARATION = """
name: "shop.proto" package: "shop" syntax: "proto3"
dependency: ["google/protobuf/any.proto", "google/protobuf/struct.proto", "google/protobuf/timestamp.proto"]
enum_type { name: "Size" value { name: "SMALL" number: 0 } value { name: "LARGE" number: 1 } }
message_type {
  name: "Note"
  field { name: "text" number: 1 type: TYPE_STRING }
  field { name: "count" number: 2 type: TYPE_INT64 }
  field { name: "size" number: 3 type: TYPE_ENUM type_name: "Size" }
  field { name: "data" number: 4 type: TYPE_BYTES }
  field { name: "vector" number: 5 type: TYPE_FLOAT label: LABEL_REPEATED }
  field { name: "parts" number: 6 type: TYPE_MESSAGE type_name: "Note" label: LABEL_REPEATED }
  field { name: "by_name" number: 7 type: TYPE_MESSAGE type_name: "Note.ByNameEntry" label: LABEL_REPEATED }
  field { name: "flags" number: 8 type: TYPE_MESSAGE type_name: "Note.FlagsEntry" label: LABEL_REPEATED }
  field { name: "extra" number: 9 type: TYPE_MESSAGE type_name: ".google.protobuf.Struct" }
  field { name: "at" number: 10 type: TYPE_MESSAGE type_name: ".google.protobuf.Timestamp" }
  field { name: "packed" number: 11 type: TYPE_MESSAGE type_name: ".google.protobuf.Any" }
  field { name: "price" number: 12 type: TYPE_DOUBLE }
  field { name: "password" number: 13 type: TYPE_STRING }
  nested_type {
    name: "ByNameEntry" options { map_entry: true }
    field { name: "key" number: 1 type: TYPE_STRING }
    field { name: "value" number: 2 type: TYPE_MESSAGE type_name: "Note" }
  }
  nested_type {
    name: "FlagsEntry" options { map_entry: true }
    field { name: "key" number: 1 type: TYPE_SINT32 }
    field { name: "value" number: 2 type: TYPE_BOOL }
  }
}
service { name: "Desk" method { name: "unary_unary" input_type: "Note" output_type: "Note" } }
"""
_file = text_format.Parse(_DECLARATION, descriptor_pb2.FileDescriptorProto())
_declared = descriptor_pool.Default().AddSerializedFile(_file.SerializeToString())
Note = message_factory.GetMessageClass(_declared.message_types_by_name["Note"])

KINDS = ["unary_unary", "unary_stream", "stream_unary", "stream_stream"]


def stub(channel, service="shop.Desk"):
    """It has a method of each kind, named after that."""
    codecs = (Note.SerializeToString, Note.FromString)
    return SimpleNamespace(**{kind: getattr(channel, kind)(f"/{service}/{kind}", *codecs) for kind in KINDS})


class Shop(grpc.GenericRpcHandler):
    """On the wire, all four kinds of call are a stream each way. `respond` takes over from the usual answers."""

    def __init__(self):
        self.methods, self.metadata, self.heard = [], [], []
        self.respond = None
        self.is_asked = threading.Event()
        self._server = grpc.server(ThreadPoolExecutor(8), handlers=[self])
        self.target = f"127.0.0.1:{self._server.add_insecure_port('127.0.0.1:0')}"
        self.secure_target = f"127.0.0.1:{self._server.add_secure_port('127.0.0.1:0', grpc.local_server_credentials())}"
        self._server.start()

    def stop(self):
        self._server.stop(None).wait()

    def service(self, details):
        self.methods.append(details.method)
        self.metadata.append(dict(details.invocation_metadata))

        def handle(requests, context):
            notes = (self.heard.append(one) or one for one in requests)
            self.is_asked.set()
            yield from self.respond(notes, context) if self.respond else self._usual(details.method, notes)

        return grpc.stream_stream_rpc_method_handler(handle, Note.FromString, Note.SerializeToString)

    def _usual(self, method, notes):
        number = len(self.methods)
        if method.endswith("stream_stream"):
            yield from (Note(text=f"{note.text} {number}") for note in notes)
            return
        heard = "+".join(note.text for note in notes)
        words = [heard, " is ", str(number)]
        yield from (Note(text=text) for text in (words if method.endswith("_stream") else ["".join(words)]))


def stalls(notes, context):
    """Says one thing, and then nothing until the client has gone."""
    gone = threading.Event()
    context.add_callback(gone.set)
    if next(notes).text != "silence":
        yield Note(text="first")
    gone.wait(60)


def _request(kind, texts):
    return iter([Note(text=text) for text in texts]) if kind.startswith("stream") else Note(text=texts[0])


def ask(desk, kind, *texts, **options):
    """The texts of the whole answer."""
    answer = getattr(desk, kind)(_request(kind, texts), **options)
    return [one.text for one in answer] if kind.endswith("stream") else [answer.text]


async def ask_async(desk, kind, *texts, **options):
    call = getattr(desk, kind)(_request(kind, texts), **options)
    return [one.text async for one in call] if kind.endswith("stream") else [(await call).text]
