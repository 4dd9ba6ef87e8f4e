"""Runs at the start of a covered Python child, which may be as old as Python 3.9 and need not have llmcassette.

Many clients ignore the proxy variables or bring their own roots. So every HTTP library is made to connect to the
parent's server in place of the real one, and to trust it. The request itself still says where it was meant to go.
"""

from __future__ import annotations

import json
import os
import sys
from contextlib import suppress
from functools import wraps
from typing import Any

SETTINGS = "LLMCASSETTE_CHILD"
HERE = os.path.dirname(__file__)
HOST = "127.0.0.1"
ENV_POSITION = 10  # among the arguments of Popen

# Shared with an earlier run of this file in the same process, whose patches then follow the newer settings.
settings: dict[str, Any] = vars(sys).setdefault("_llmcassette_child", {})


def around(owner: Any, name: str, replacement: Any) -> None:
    """`replacement` gets the original, and then the arguments."""
    original = getattr(owner, name)
    setattr(owner, name, wraps(original)(lambda *args, **kwargs: replacement(original, *args, **kwargs)))


def connect_to_parent(original: Any, address: Any, *args: Any, **kwargs: Any) -> Any:
    return original((HOST, settings["port"]), *args, **kwargs)


def connect_tcp(original: Any, backend: Any, host: str, port: int, *args: Any, **kwargs: Any) -> Any:
    return original(backend, HOST, settings["port"], *args, **kwargs)


def is_inherited(sock: Any) -> bool:
    """A fork may find a connection to the real server in a pool. It is made to look dropped."""
    with suppress(OSError, AttributeError):
        return bool(sock.getpeername() != (HOST, settings["port"]))
    return False


def patch_http_client(client: Any) -> None:
    def start(original: Any, connection: Any, *args: Any, **kwargs: Any) -> None:
        original(connection, *args, **kwargs)
        around(connection, "_create_connection", connect_to_parent)

    around(client.HTTPConnection, "__init__", start)


def patch_urllib3(pools: Any) -> None:
    around(sys.modules["urllib3.util.connection"], "create_connection", connect_to_parent)
    around(pools, "is_connection_dropped", lambda original, conn: original(conn) or is_inherited(conn.sock))


def patch_httpcore(httpcore: Any) -> None:
    backends = httpcore._backends
    around(backends.sync.SyncBackend, "connect_tcp", connect_tcp)
    around(backends.auto.AutoBackend, "connect_tcp", connect_tcp)
    around(backends.sync, "is_socket_readable", lambda original, sock: original(sock) or is_inherited(sock))


def patch_aiohttp(connector: Any) -> None:
    async def resolve(original: Any, self: Any, host: str, *args: Any, **kwargs: Any) -> Any:
        return [{**found, "hostname": host} for found in await original(self, HOST, settings["port"])]

    around(connector.TCPConnector, "_resolve_host", resolve)


def patch_websockets(client: Any) -> None:
    around(client, "get_proxy", lambda original, uri: f"http://{HOST}:{settings['port']}")


def patch_ssl(ssl: Any) -> None:
    def trusting(original: Any, context: Any, *args: Any, **kwargs: Any) -> Any:
        if context.protocol != ssl.PROTOCOL_TLS_SERVER:
            with suppress(OSError):  # the file is gone once the block has ended
                context.load_verify_locations(settings["authority"])
        return original(context, *args, **kwargs)

    around(ssl.SSLContext, "wrap_socket", trusting)
    around(ssl.SSLContext, "wrap_bio", trusting)


def patch_socket(socket: Any) -> None:
    """Any other client is refused wherever it would be in the parent, which alone knows the mode and the options."""

    def ask_parent(host: Any, port: Any) -> None:
        name = os.fsdecode(host or HOST)
        if str(port).isdecimal() and int(port) and name not in (HOST, "localhost", "::1", socket.gethostname()):
            address = f"[{name}]:{port}" if ":" in name else f"{name.encode('idna').decode()}:{port}"
            with socket.create_connection((HOST, settings["port"])) as parent:
                parent.sendall(f"MAY-CONNECT / HTTP/1.0\r\nHost: {address}\r\n\r\n".encode())
                if parent.recv(12, socket.MSG_WAITALL) != b"HTTP/1.1 200":
                    raise PermissionError(f"llmcassette keeps this test offline, and refused to connect to {address}")

    def look_up(original: Any, host: Any, port: Any, *args: Any, **kwargs: Any) -> Any:
        ask_parent(host, port)
        return original(host, port, *args, **kwargs)

    def connect(original: Any, sock: Any, address: Any) -> Any:
        # Only a name. A number has usually come from a look-up, and `passthrough` lists that by its name.
        if sock.family == socket.AF_INET and os.fsdecode(address[0]).strip("0123456789."):
            ask_parent(*address)
        return original(sock, address)

    around(socket, "getaddrinfo", look_up)
    around(socket.socket, "connect", connect)


def patch_subprocess(subprocess: Any) -> None:
    def start(original: Any, process: Any, *args: Any, **kwargs: Any) -> None:
        if len(args) > ENV_POSITION:
            args = (*args[:ENV_POSITION], covered(args[ENV_POSITION]), *args[ENV_POSITION + 1 :])
        else:
            kwargs["env"] = covered(kwargs.get("env"))
        original(process, *args, **kwargs)

    around(subprocess.Popen, "__init__", start)


def covered(given: Any) -> dict[str, str]:
    """A grandchild gets the variables too, even if it is given an environment of its own."""
    env = {os.fsdecode(name): os.fsdecode(value) for name, value in (os.environ if given is None else given).items()}
    if env.setdefault(SETTINGS, settings["text"]) != settings["text"]:  # a cassette in this process covers it
        return env
    for name, (prefix, separator) in settings["prefixes"].items():
        if prefix not in env.get(name, ""):
            env[name] = separator.join(filter(None, [prefix, env.get(name)]))
    return {**settings.get("defaults", {}), **env, **settings.get("forced", {})}


PATCHES = {
    "http.client": patch_http_client,
    "urllib3.connectionpool": patch_urllib3,
    "httpcore": patch_httpcore,
    "httpcore2": patch_httpcore,
    "aiohttp.connector": patch_aiohttp,
    "websockets.asyncio.client": patch_websockets,
    "websockets.sync.client": patch_websockets,
    "ssl": patch_ssl,
    "socket": patch_socket,
    "subprocess": patch_subprocess,
}


def patch(name: str, module: Any) -> None:
    try:
        PATCHES[name](module)
    except (AttributeError, KeyError) as error:
        print(f"llmcassette: this version of {name} is covered only if it uses the proxy: {error!r}", file=sys.stderr)


def cover_this_process() -> None:
    is_patched = bool(settings)
    settings.update(json.loads(os.environ[SETTINGS]), text=os.environ[SETTINGS])
    for name in settings.get("hidden", ()):
        if os.environ.get(name) == settings["defaults"][name]:
            os.putenv(name, os.environ.pop(name))  # what `os.system` starts still inherits it
    if not is_patched:
        import_watch: dict[str, Any] = {"__name__": "llmcassette_import_watch"}
        with open(os.path.join(HERE, "..", "..", "interception", "import_watch.py"), "rb") as source:
            exec(compile(source.read(), source.name, "exec"), import_watch)
        import_watch["watch"](PATCHES, patch)
        for name in PATCHES.keys() & sys.modules.keys():
            patch(name, sys.modules[name])


def run_the_sitecustomize_that_this_hides() -> None:
    sys.path[:] = [folder for folder in sys.path if folder != HERE]
    this = sys.modules.pop(__name__)
    try:
        __import__(__name__)
    except ModuleNotFoundError as error:
        if error.name != __name__:
            raise
    finally:
        sys.modules.setdefault(__name__, this)


if SETTINGS in os.environ:
    cover_this_process()
if __name__ == "sitecustomize":
    run_the_sitecustomize_that_this_hides()
