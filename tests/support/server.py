"""A loopback server that speaks enough of each API for the real SDKs, and can be scripted to misbehave."""

import json
import socket
import threading
import weakref
from collections import deque
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.support import answers
from tests.support.on_windows import IS_WINE

CUT = object()  # as a chunk: drop the connection here


@dataclass
class Reply:
    """`body` is JSON, bytes, or an iterator of chunks to stream."""

    body: object = b""
    status: int = 200
    headers: dict = field(default_factory=dict)


@dataclass
class Seen:
    method: str
    path: str
    headers: dict
    content: bytes

    @property
    def json(self):
        return json.loads(self.content)


class Server:
    """Answers `Answer N.` to the Nth request, unless `say` or `script` has queued something else."""

    def __init__(self, tls=None):
        self.requests = []
        self.respond = None  # a function from Seen to Reply, or to None for the usual answer
        self.stopping = threading.Event()
        self._replies = deque()
        self._answers = deque()
        self._lock = threading.Lock()
        self._connections = []
        self._httpd = _Httpd(("127.0.0.1", 0), _Handler)
        self._httpd.owner = self
        if tls:
            self._httpd.socket = tls.wrap_socket(self._httpd.socket, server_side=True)
        self.port = self._httpd.server_address[1]
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.port}"
        threading.Thread(target=self._httpd.serve_forever, args=(0.005,), daemon=True).start()

    def say(self, *texts_or_tools):
        """Queue model answers: text, or `answers.Tool`."""
        self._answers.extend(texts_or_tools)

    def script(self, *replies):
        self._replies.extend(replies)

    def stop(self):
        if not self.stopping.is_set():
            self.stopping.set()
            self._httpd.shutdown()
            self._httpd.server_close()
            self._hold_port()
            for connection in self._connections:
                if connection.fileno() >= 0:
                    _hang_up(connection)

    def _hold_port(self):
        """Bound but not listening: connections are refused, and no parallel test's server is given the port."""
        holder = socket.socket()
        weakref.finalize(self, holder.close)
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        with suppress(OSError):  # a forked child still has it
            holder.bind(("127.0.0.1", self.port))

    def reply_to(self, seen):
        with self._lock:
            self.requests.append(seen)
            number = len(self.requests)
            if self._replies:
                return self._replies.popleft()
        if self.respond and (reply := self.respond(seen)):
            return reply
        with self._lock:
            answer = self._answers.popleft() if self._answers else f"Answer {number}."
        body, content_type = answers.build(seen, answer)
        return Reply(body, headers={"content-type": content_type})


def _hang_up(connection):
    try:
        connection.shutdown(socket.SHUT_RDWR)
    except OSError:
        return


class _Httpd(ThreadingHTTPServer):
    request_queue_size = 128

    def handle_error(self, request, client_address):
        """Clients hang up on purpose."""


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def setup(self):
        super().setup()
        self.server.owner._connections.append(self.connection)

    def log_message(self, *args):
        pass

    def _content(self):
        if self.headers.get("transfer-encoding") != "chunked":
            return self.rfile.read(int(self.headers.get("content-length", 0)))
        content = b""
        while size := int(self.rfile.readline(), 16):
            content += self.rfile.read(size + 2)[:-2]
        self.rfile.readline()
        return content

    def do_POST(self):
        headers = {name.lower(): value for name, value in self.headers.items()}
        content = self._content()
        if IS_WINE and len(content) < int(headers.get("content-length", 0)):
            raise ConnectionResetError  # Wine can show a reset as an orderly close
        reply = self.server.owner.reply_to(Seen(self.command, self.path, headers, content))
        body, headers = reply.body, dict(reply.headers)
        if isinstance(body, dict | list):
            body = json.dumps(body).encode()
            headers.setdefault("content-type", "application/json")
        self.send_response(reply.status)
        for name, value in headers.items():
            self.send_header(name, value)
        if isinstance(body, bytes):
            self.send_header("content-length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)
            return
        self.send_header("transfer-encoding", "chunked")
        self.end_headers()
        for chunk in body:
            if chunk is CUT:
                self.close_connection = True
                return
            self.wfile.write(b"%x\r\n%s\r\n" % (len(chunk), chunk))
        self.wfile.write(b"0\r\n\r\n")

    do_GET = do_PUT = do_PATCH = do_DELETE = do_POST
