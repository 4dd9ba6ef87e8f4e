"""Covers a Python child, which may be as old as Python 3.7 and need not have llmcassette.

Each request that may be the cassette's goes to the parent's server, as plain HTTP, with a header that says how it
would have been sent. Every other request is left alone, and sees the environment that the user meant it to have.
`node.cjs` does the same for Node.
"""

from __future__ import annotations

import json
import os
import re
import sys
from functools import wraps

TYPE_CHECKING = False  # `typing` is slow to import
if TYPE_CHECKING:
    from typing import Any

SETTINGS = "LLMCASSETTE_CHILD"
PASSAGE = "Proxy-Llmcassette"
HOST = "127.0.0.1"
ENV_POSITION = 10  # among the arguments of Popen
REFUSED = "llmcassette-connection-refused"  # the parent's whole answer, if it could not connect
# libcurl's numbers for its options
URL, PROXY, NOPROXY, PROXYUSERNAME, PROXYPASSWORD, SSL_VERIFYPEER = 10002, 10004, 10177, 10175, 10176, 64

settings: dict[str, Any] = {}
launcher = ""  # what was put in front of this process's PATH, so that a shell finds `bin/node`
tunnelled: set[str] = set()  # the hosts that a client was told to reach with the parent as its proxy


def has_own_cassette() -> bool:
    """This process may use llmcassette itself, or be halfway through importing it."""
    ask = getattr(sys.modules.get("llmcassette.children.cover"), "has_own_cassette", None)
    return bool(ask and ask())


def address(host: str, port: Any) -> str:
    return f"[{host}]:{port}" if ":" in host and host[0] != "[" else f"{host}:{port}"


def is_for_parent(host: str, port: Any, path: str = "") -> bool:
    """`path` is that of a POST or of a WebSocket, since no other request is a model call."""
    if has_own_cassette():
        return False
    if os.path.exists(settings["takes_all"]) or re.search(settings["hosts"], address(host, port).lower()):
        return True
    return bool(path) and has_model_path(path)


def has_model_path(target: str) -> bool:
    from urllib.parse import unquote

    return bool(re.search(settings["paths"], unquote(target)))


def passage(origin: str, proxy: str | None, login: Any, context: Any, **tls: Any) -> str:
    """The header's value. `login` is a Proxy-Authorization, and `context` the client's own for TLS."""
    tls = {**getattr(context, "llmcassette_files", {}), **{name: value for name, value in tls.items() if value}}
    if context is False or getattr(context, "verify_mode", None) == 0:
        tls["is_unverified"] = True
    return json.dumps({"origin": origin, "proxy": proxy, "login": os.fsdecode(login or ""), **tls}, default=os.fsdecode)


def parent_as_proxy(is_secure: bool, host: str, port: int, proxy: str | None, **tls: Any) -> str:
    """For a client that makes its own TLS. It can tell the parent nothing but a password, so that is the passage."""
    tunnelled.add(address(host, port).rpartition(":")[0])
    value = passage(f"{'https' if is_secure else 'http'}://{address(host, port)}", proxy, "", None, **tls)
    return f"http://{PASSAGE}:{value.encode().hex()}@{HOST}:{settings['port']}"


def ask_parent(place: str, request: bytes) -> None:
    """For a client that cannot be recorded, since the parent alone knows the mode and the options.

    `request` is what follows the method, and begins with a whole URL.
    """
    import socket

    with socket.create_connection((HOST, settings["port"])) as parent, parent.makefile("rb") as answer:
        parent.sendall(b"MAY-CONNECT " + request)
        status = next((line[9:12] for line in answer if re.match(rb"HTTP/1\.1 [^1]", line)), b"")
    if status not in (b"200", b"400"):  # the latter is for what only began like HTTP
        raise PermissionError(f"llmcassette keeps this test offline, and refused to connect to {place}")


class Refusal:
    """A client takes the parent's REFUSED for bad HTTP. This raises what it would have for a closed port."""

    def __init__(self, as_clients_error: Any) -> None:
        self._as_clients_error = as_clients_error

    def __enter__(self) -> None:
        pass

    def __exit__(self, _kind: Any, error: BaseException | None, _traceback: Any) -> None:
        if error and REFUSED in repr(error):
            import errno

            refused = ConnectionRefusedError(errno.ECONNREFUSED, os.strerror(errno.ECONNREFUSED))
            raise self._as_clients_error(refused) from None


def around(owner: Any, name: str, replacement: Any) -> None:
    """`replacement` gets the original, and then the arguments."""
    original = getattr(owner, name)
    setattr(owner, name, wraps(original)(lambda *args, **kwargs: replacement(original, *args, **kwargs)))


def destination(connection: Any, target: str) -> tuple[str, str]:
    """The origin and the proxy of a request on a connection of `http.client` or urllib3."""
    from urllib.parse import urlsplit

    scheme = "https" if connection.default_port == 443 else "http"
    peer = address(connection.host, connection.port)
    if connection._tunnel_host:
        proxy_scheme = getattr(connection, "_tunnel_scheme", None) or "http"
        return f"{scheme}://{address(connection._tunnel_host, connection._tunnel_port)}", f"{proxy_scheme}://{peer}"
    if target.startswith(("http://", "https://")):
        url = urlsplit(target)
        port = url.port or (443 if url.scheme == "https" else 80)
        return f"{url.scheme}://{address(url.hostname or '', port)}", f"{scheme}://{peer}"
    socks = getattr(connection, "_socks_options", None)
    if socks:
        login = f"{socks['username']}:{socks['password']}@" if socks["username"] else ""
        version = 4 if socks["socks_version"] == 1 else 5
        return f"{scheme}://{peer}", f"socks{version}://{login}{address(socks['proxy_host'], socks['proxy_port'])}"
    return f"{scheme}://{peer}", ""


def is_request_for_parent(connection: Any, method: str, target: str) -> bool:
    # A class that connects in a way of its own, as Docker's does to a Unix socket, gives its host this name.
    if connection.host == "localhost" and not re.search(r"http\.client|httplib|urllib3", connection.connect.__module__):
        return False
    host, _, port = destination(connection, target)[0].partition("://")[2].rpartition(":")
    return is_for_parent(host, port, target if method == "POST" else "")


def connect_to_parent(connection: Any) -> None:
    import socket

    is_number = connection.timeout is None or isinstance(connection.timeout, (int, float))
    timeout = connection.timeout if is_number else socket.getdefaulttimeout()
    connection.sock = socket.create_connection((HOST, settings["port"]), timeout)
    connection.llmcassette_socket = connection.sock, os.getpid()  # a fork must not share it
    connection.sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)


def patch_http_client(client: Any) -> None:
    def connect(original: Any, connection: Any) -> None:
        if is_request_for_parent(connection, "GET", "/"):
            connect_to_parent(connection)
        else:
            original(connection)

    def putrequest(original: Any, connection: Any, method: str, url: str, *args: Any, **kwargs: Any) -> None:
        original(connection, method, url, *args, **kwargs)
        is_taken = is_request_for_parent(connection, method, url)
        sock, process = getattr(connection, "llmcassette_socket", (None, None))
        is_with_parent = connection.sock is sock
        if connection.sock and (is_taken != is_with_parent or (is_taken and process != os.getpid())):
            connection.sock.close()
            connection.sock = None
        if is_taken:
            if not connection.sock:
                connect_to_parent(connection)
            own = vars(connection)  # urllib3 keeps its settings beside the context, and not in it
            login = {name.lower(): value for name, value in connection._tunnel_headers.items()}
            value = passage(
                *destination(connection, url),
                login.get("proxy-authorization"),
                own.get("_context") or own.get("ssl_context"),
                is_tunnelled=bool(connection._tunnel_host),
                roots=own.get("ca_certs") or own.get("ca_cert_dir"),
                identity=own.get("cert_file") and [own["cert_file"], own.get("key_file")],
                is_unverified=own.get("cert_reqs") in (0, "CERT_NONE"),
            )
            connection.putheader(PASSAGE, value)

    def getresponse(original: Any, connection: Any) -> Any:
        with Refusal(lambda error: error):
            return original(connection)

    around(client.HTTPConnection, "putrequest", putrequest)
    around(client.HTTPConnection, "getresponse", getresponse)
    around(client.HTTPConnection, "connect", connect)
    if hasattr(client, "HTTPSConnection"):
        around(client.HTTPSConnection, "connect", connect)


def patch_urllib(request: Any) -> None:
    def do_open(original: Any, *args: Any, **kwargs: Any) -> Any:
        try:
            return original(*args, **kwargs)
        except ConnectionRefusedError as error:  # it expects that only before the response
            raise request.URLError(error) from None

    around(request.AbstractHTTPHandler, "do_open", do_open)


def patch_urllib3(pools: Any) -> None:
    """It connects before `http.client` sees the request, and on replay there may be nothing to connect to."""
    import threading

    request = threading.local()

    def urlopen(original: Any, pool: Any, method: str, url: str, *args: Any, **kwargs: Any) -> Any:
        request.line = method, url
        try:
            return original(pool, method, url, *args, **kwargs)
        finally:
            request.line = "GET", "/"

    def connect(original: Any, connection: Any) -> None:
        if is_request_for_parent(connection, *getattr(request, "line", ("GET", "/"))):
            connect_to_parent(connection)
            connection.is_verified = True  # the parent sees to that
        else:
            original(connection)

    around(pools.HTTPConnectionPool, "urlopen", urlopen)
    around(pools.HTTPConnection, "connect", connect)
    around(pools.HTTPSConnection, "connect", connect)


def patch_httpcore(httpcore: Any) -> None:
    def origin_of(url: Any, login: str = "") -> str:
        return f"{url.scheme.decode()}://{login}{address(url.host.decode(), url.origin.port)}"

    def proxy_of(pool: Any) -> tuple[str, Any]:
        """A pool holds its proxy as one object, or else in parts."""
        proxy = getattr(pool, "_proxy", None)
        parts = {f"_proxy_{name}": value for name, value in vars(proxy).items()} if proxy else vars(pool)
        if "_proxy_url" not in parts:
            return "", ""
        socks_login = b":".join(parts["_proxy_auth"]).decode() + "@" if parts.get("_proxy_auth") else ""
        headers = {name.lower(): value for name, value in parts.get("_proxy_headers", ())}
        return origin_of(parts["_proxy_url"], socks_login), headers.get(b"proxy-authorization")

    def sender(pool_class: Any, exchange: Any) -> Any:
        def send(original: Any, pool: Any, request: Any) -> Any:
            url = request.url
            if not url.scheme.startswith((b"http", b"ws")) or pool._uds:
                return original(pool, request)
            may_ask = request.method == b"POST" or any(name.lower() == b"upgrade" for name, _ in request.headers)
            if not is_for_parent(url.host.decode(), url.origin.port, url.target.decode() if may_ask else ""):
                return original(pool, request)
            value = passage(origin_of(url), *proxy_of(pool), pool._ssl_context)
            to_parent = httpcore.Request(
                request.method,
                httpcore.URL(scheme="http", host=HOST, port=settings["port"], target=url.target),
                headers=[*request.headers, (PASSAGE, value)],
                content=request.stream,
                extensions=request.extensions,
            )
            return exchange(original, pool_class(max_keepalive_connections=0), to_parent)

        return send

    def in_sync(original: Any, *args: Any) -> Any:
        with Refusal(httpcore.ConnectError):
            return original(*args)

    async def in_async(original: Any, *args: Any) -> Any:
        with Refusal(httpcore.ConnectError):
            return await original(*args)

    around(httpcore.ConnectionPool, "handle_request", sender(httpcore.ConnectionPool, in_sync))
    if hasattr(httpcore.AsyncConnectionPool, "handle_async_request"):  # not without anyio
        around(httpcore.AsyncConnectionPool, "handle_async_request", sender(httpcore.AsyncConnectionPool, in_async))


def patch_aiohttp(connectors: Any) -> None:
    def connect(original: Any, connector: Any, request: Any, *args: Any, **kwargs: Any) -> Any:
        url = request.url
        may_ask = request.method == "POST" or "Upgrade" in request.headers
        if is_for_parent(url.raw_host, url.port, url.raw_path_qs if may_ask else ""):
            login = request.proxy_auth and request.proxy_auth.encode()
            context = connector._ssl if request.ssl in (True, None) else request.ssl
            request.headers[PASSAGE] = passage(str(url.origin()), str(request.proxy or ""), login, context)
            request.url, request.proxy = url.with_scheme("http").with_host(HOST).with_port(settings["port"]), None
        return original(connector, request, *args, **kwargs)

    async def start(original: Any, response: Any, connection: Any) -> Any:
        url = response.url
        key = connection._key._replace(host=url.host, port=url.port)
        with Refusal(lambda error: connectors.ClientConnectorError(key, error)):
            return await original(response, connection)

    around(connectors.TCPConnector, "connect", connect)
    around(sys.modules["aiohttp.client_reqrep"].ClientResponse, "start", start)


def patch_websockets(client: Any) -> None:
    def by_parent(uri: Any, proxy: Any) -> Any:
        if not is_for_parent(uri.host, uri.port, uri.resource_name):
            return proxy
        return parent_as_proxy(uri.secure, uri.host, uri.port, proxy or "")

    def with_own_proxy(original: Any, *args: Any, **kwargs: Any) -> Any:
        if kwargs.get("proxy", True) is not True and not (kwargs.get("sock") or kwargs.get("unix")):
            kwargs["proxy"] = by_parent(client.parse_uri(kwargs.get("uri") or args[-1]), kwargs["proxy"])
        return original(*args, **kwargs)

    if hasattr(client, "get_proxy"):  # since version 15
        around(client, "get_proxy", lambda original, uri: by_parent(uri, original(uri)))
        is_class = isinstance(client.connect, type)
        around(client.connect if is_class else client, "__init__" if is_class else "connect", with_own_proxy)


def patch_curl_handle(kind: Any) -> None:
    """libcurl finds the parent in the process's real environment, unless the code names a proxy or an exception."""
    from urllib.parse import quote, urlsplit

    def setopt(original: Any, handle: Any, option: Any, value: Any, *args: Any, **kwargs: Any) -> Any:
        result = original(handle, option, value, *args, **kwargs)
        if option not in (URL, PROXY, NOPROXY, PROXYUSERNAME, PROXYPASSWORD, SSL_VERIFYPEER):
            return result
        own = vars(handle).setdefault("llmcassette_options", {})
        own[option] = os.fsdecode(value) if isinstance(value, bytes) else value
        url = urlsplit(own.get(URL) or "")
        is_secure = url.scheme in ("https", "wss")
        port = url.port or (443 if is_secure else 80)
        if url.scheme.startswith(("http", "ws")) and url.hostname and is_for_parent(url.hostname, port, url.path):
            is_unverified = not own.get(SSL_VERIFYPEER, True)
            original(
                handle,
                PROXY,
                parent_as_proxy(is_secure, url.hostname, port, proxy_in(own), is_unverified=is_unverified),
            )
            original(handle, NOPROXY, "")
        elif own.get(PROXY) is not None:  # the handle may have had another URL
            original(handle, PROXY, own[PROXY])
        return result

    def proxy_in(own: dict[int, Any]) -> str | None:
        if not own.get(PROXY):
            return own.get(PROXY)
        scheme, _, place = own[PROXY].rpartition("://")
        if own.get(PROXYUSERNAME):
            place = f"{quote(own[PROXYUSERNAME], '')}:{quote(own.get(PROXYPASSWORD) or '', '')}@{place}"
        return f"{scheme or 'http'}://{place}"

    def reset(original: Any, handle: Any) -> Any:
        vars(handle).pop("llmcassette_options", None)
        return original(handle)

    around(kind, "setopt", setopt)
    around(kind, "reset", reset)


def patch_curl_cffi(curl: Any) -> None:
    patch_curl_handle(curl.Curl)
    curl.DEFAULT_CACERT = settings["ours"].get("CURL_CA_BUNDLE", curl.DEFAULT_CACERT)


def patch_pycurl(pycurl: Any) -> None:
    pycurl.Curl = type("Curl", (pycurl.Curl,), {})  # a class that is written in C cannot be changed
    patch_curl_handle(pycurl.Curl)


def patch_grpc(channels: Any) -> None:
    """Only the method tells a model on this machine, or behind a gateway, from any other service."""
    from urllib.parse import quote

    targets: dict[int, str] = {}  # by the id of the core's channel, since an older `grpc.aio` does not tell it

    def note_target(original: Any, channel: Any, target: str, *args: Any, **kwargs: Any) -> None:
        original(channel, target, *args, **kwargs)
        targets[id(channel._channel)] = target

    def call(original: Any, stub_method: Any, *args: Any, **kwargs: Any) -> Any:
        target = targets.get(id(stub_method._channel)) or getattr(stub_method._channel, "target", "")
        target = os.fsdecode(target() if callable(target) else target)  # the parent takes none for a remote one
        if not has_own_cassette():
            method = quote(stub_method._method).lstrip("/")
            ask_parent(target, f"https://{HOST}/{method} HTTP/1.0\r\nGrpc-Target: {quote(target)}\r\n\r\n".encode())
        return original(stub_method, *args, **kwargs)

    around(channels.Channel, "__init__", note_target)
    for name, kind in vars(channels).items():
        if re.search("(Unary|Stream)MultiCallable$", name):
            for way in {"__call__", "with_call", "future"} & vars(kind).keys():
                around(kind, way, call)


def patch_ssl(ssl: Any) -> None:
    """A context trusts the parent, and notes the files that the parent needs to stand in for it."""
    load_roots = ssl.SSLContext.load_verify_locations

    def trusting(original: Any, context: Any, *args: Any, **kwargs: Any) -> Any:
        if context.protocol != ssl.PROTOCOL_TLS_SERVER and os.path.exists(settings["authority"]):
            load_roots(context, settings["authority"])
        return original(context, *args, **kwargs)

    def note_roots(original: Any, context: Any, cafile: Any = None, capath: Any = None, cadata: Any = None) -> None:
        original(context, cafile, capath, cadata)
        if cafile or capath:
            vars(context).setdefault("llmcassette_files", {})["roots"] = os.path.abspath(cafile or capath)

    def note_identity(original: Any, context: Any, certfile: Any, keyfile: Any = None, password: Any = None) -> None:
        original(context, certfile, keyfile, password)
        files = [os.path.abspath(certfile), keyfile and os.path.abspath(keyfile)]
        vars(context).setdefault("llmcassette_files", {})["identity"] = files

    around(ssl.SSLContext, "wrap_socket", trusting)
    around(ssl.SSLContext, "wrap_bio", trusting)
    around(ssl.SSLContext, "load_verify_locations", note_roots)
    around(ssl.SSLContext, "load_cert_chain", note_identity)
    watch_writes(ssl.SSLSocket, "send", "write")
    watch_writes(ssl.SSLObject, "write")


def patch_socket(socket: Any) -> None:
    def ask(host: Any, port: Any) -> None:
        name = os.fsdecode(host or HOST)
        is_own = name in (HOST, "localhost", "::1", socket.gethostname())
        if str(port).isdecimal() and int(port) and not is_own and is_for_parent(name, port):
            place = address(name.encode("idna").decode(), port)
            ask_parent(place, f"https://{place}/ HTTP/1.0\r\n\r\n".encode())

    def look_up(original: Any, host: Any, port: Any, *args: Any, **kwargs: Any) -> Any:
        ask(host, port)
        return original(host, port, *args, **kwargs)

    def connect(original: Any, sock: Any, place: Any) -> Any:
        # Only a name. A number has usually come from a look-up, and `passthrough` lists that by its name.
        if sock.family == socket.AF_INET and os.fsdecode(place[0]).strip("0123456789."):
            ask(*place)
        return original(sock, place)

    around(socket, "getaddrinfo", look_up)
    around(socket.socket, "connect", connect)
    watch_writes(socket.socket, "send", "sendall", "sendmsg")


def patch_proactor(events: Any) -> None:
    """The usual event loop of Windows writes past a socket's methods, so each write is first tried on a dummy."""

    class Dummy:
        @staticmethod
        def send(connection: Any, data: Any) -> None:
            pass

    def send(original: Any, proactor: Any, connection: Any, data: Any, *args: Any) -> Any:
        if peer_port(connection):
            try:
                Dummy.send(connection, data)
            except PermissionError:
                connection.close()  # or the loop would shut it down in good order, as if the request were whole
                raise
        return original(proactor, connection, data, *args)

    watch_writes(Dummy, "send")
    around(events.IocpProactor, "send", send)


def watch_writes(kind: Any, *names: str) -> None:
    """A client that has no patch here must not finish a model call that the parent refuses.

    The earlier pieces of a request go out, since the test's own server may be waiting for them.
    """
    from weakref import WeakKeyDictionary

    unfinished: Any = WeakKeyDictionary()  # by connection, what it has sent of a request that may be a model call

    def write(original: Any, connection: Any, data: Any, *args: Any, **kwargs: Any) -> Any:
        piece = data
        if original.__name__ == "sendmsg":
            data = list(data)
            piece = b"".join(data)
        request = unfinished.get(connection)
        if request is None:
            if not begins_model_call(
                connection, bytes(piece[:8192] if isinstance(piece, (bytes, bytearray, memoryview)) else b"")
            ):
                return original(connection, data, *args, **kwargs)
            request = unfinished[connection] = bytearray()
        before, sent = len(request), 0
        request += piece
        try:
            is_whole = is_whole_request(request)
            if is_whole:
                ask_about_request(connection, bytes(request))
            result = original(connection, data, *args, **kwargs)
            sent = len(request) - before if result is None else result
        finally:
            is_all_sent = before + sent == len(request)
            del request[before + sent :]  # the client offers the rest again
        if is_whole and is_all_sent:
            del unfinished[connection]
        return result

    for name in names:
        if hasattr(kind, name):
            around(kind, name, write)


def peer_port(connection: Any) -> int | None:
    try:
        return int(connection.getpeername()[1])
    except (OSError, AttributeError, LookupError, ValueError):  # TLS in memory, or a Unix socket
        return None


def begins_model_call(connection: Any, start: bytes) -> bool:
    if not start.startswith(b"POST ") and not (start.startswith(b"GET ") and b"\nupgrade:" in start.lower()):
        return False
    if has_own_cassette() or peer_port(connection) == settings["port"]:
        return False
    return has_model_path(start.split(b" ")[1].decode("latin-1"))


def is_whole_request(request: bytearray) -> bool:
    end_of_head = request.find(b"\r\n\r\n")
    if end_of_head < 0:
        return False
    head = bytes(request[:end_of_head]).lower()
    if re.search(rb"\ntransfer-encoding: *chunked", head):
        return request.endswith(b"\n0\r\n\r\n")
    length = re.search(rb"\ncontent-length: *(\d+)", head)
    return len(request) >= end_of_head + 4 + (int(length[1]) if length else 0)


def ask_about_request(connection: Any, request: bytes) -> None:
    named = re.search(rb"(?i)\nhost: *(\[[\w:]+\]|[\w.-]+)(?::(\d+))?", request)
    host, port = (named[1].decode(), int(named[2] or 0)) if named else (HOST, 0)
    if host in tunnelled and not hasattr(connection, "getpeername"):
        return
    place, rest = address(host, port or peer_port(connection) or 443), request.partition(b" ")[2]
    try:
        ask_parent(place, b"https://" + place.encode() + rest if rest.startswith(b"/") else rest)
    except PermissionError:
        if peer_port(connection):  # after an orderly close, a simple server takes what it has for the whole body
            import socket
            import struct

            reset_on_close = struct.pack("HH" if os.name == "nt" else "ii", 1, 0)
            connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, reset_on_close)
        raise


def patch_subprocess(subprocess: Any) -> None:
    def start(original: Any, process: Any, *args: Any, **kwargs: Any) -> None:
        if len(args) > ENV_POSITION:
            args = (*args[:ENV_POSITION], covered(args[ENV_POSITION]), *args[ENV_POSITION + 1 :])
        else:
            kwargs["env"] = covered(kwargs.get("env"))
        original(process, *args, **kwargs)

    around(subprocess.Popen, "__init__", start)


def patch_os(module: Any) -> None:
    def start(original: Any, path: Any, argv: Any, env: Any, **kwargs: Any) -> Any:
        return original(path, argv, covered(env), **kwargs)

    for name in {"execve", "posix_spawn", "posix_spawnp"} & vars(module).keys():
        around(module, name, start)


def covered(given: Any) -> dict[str, str]:
    """A grandchild gets the variables too, even if it is given an environment of its own."""
    env = {os.fsdecode(name): os.fsdecode(value) for name, value in (os.environ if given is None else given).items()}
    if os.name == "nt":  # where `Path` is `PATH`
        env = {name.upper(): value for name, value in env.items()}
    is_covered_from_here = f'"parent": {os.getpid()},' in env.get(SETTINGS, "")
    if is_covered_from_here or has_own_cassette():
        return env
    for name, (prefix, separator) in settings["prefixes"].items():
        if prefix not in env.get(name, ""):
            env[name] = separator.join(filter(None, [prefix, env.get(name)]))
    if launcher and launcher not in env.get("PATH", "") and os.environ.get("PATH", "\0") in env.get("PATH", ""):
        env["PATH"] = launcher + env["PATH"]
    ours, theirs = settings["ours"], dict(settings["theirs"])
    for name, value in ours.items():
        if env.get(name, value) != value:
            theirs[name] = env[name]
        # The parent does not know a base URL that this process has set, and so cannot stand in for it.
        if name not in settings["base_urls"] or theirs.get(name) == settings["theirs"].get(name):
            env[name] = value
    return {**settings["keys"], **env, SETTINGS: json.dumps({**settings, "theirs": theirs})}


PATCHES = {
    "os": patch_os,
    "ssl": patch_ssl,
    "socket": patch_socket,
    "asyncio.windows_events": patch_proactor,
    "subprocess": patch_subprocess,
    "http.client": patch_http_client,
    "urllib.request": patch_urllib,
    "urllib3.connectionpool": patch_urllib3,
    "httpcore": patch_httpcore,
    "httpcore2": patch_httpcore,
    "aiohttp.connector": patch_aiohttp,
    "websockets.asyncio.client": patch_websockets,
    "websockets.sync.client": patch_websockets,
    "curl_cffi.curl": patch_curl_cffi,
    "pycurl": patch_pycurl,
    "grpc._channel": patch_grpc,
    "grpc.aio._channel": patch_grpc,
}


def patch(name: str) -> None:
    try:
        PATCHES[name.replace("pip._vendor.", "")](sys.modules[name])
    except (AttributeError, KeyError) as error:
        print(f"llmcassette: this version of {name} cannot be covered: {error!r}", file=sys.stderr)


def has_patch(name: str) -> bool:
    return name.replace("pip._vendor.", "") in PATCHES


class ImportWatch:
    """Patches a module as soon as it has been imported."""

    def find_spec(self, name: str, path: Any, target: Any = None) -> Any:
        later_finders: list[Any] = sys.meta_path[sys.meta_path.index(self) + 1 :] if has_patch(name) else []
        for finder in later_finders:
            spec = getattr(finder, "find_spec", lambda *_: None)(name, path, target)
            if spec:
                spec.loader = spec.loader and PatchingLoader(spec)
                return spec
        return None


class PatchingLoader:
    def __init__(self, spec: Any) -> None:
        self._spec = spec
        self._loader = spec.loader

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: Any) -> None:
        module.__loader__ = self._spec.loader = self._loader
        self._loader.exec_module(module)
        patch(self._spec.name)


def cover_this_process() -> None:
    """In a fork this may run again, and the patches then follow the newer settings."""
    global launcher
    is_patched = bool(settings)
    settings.update(json.loads(os.environ[SETTINGS]))
    for name, value in settings["ours"].items():
        if os.environ.get(name) == value:
            del os.environ[name]
            if name in settings["theirs"]:
                os.environ[name] = settings["theirs"][name]
            os.putenv(name, value)  # for native libraries, and for what `os.system` starts
    path = os.environ.get("PATH", "")
    if settings["launcher"] and settings["launcher"] in path:
        launcher = settings["launcher"]
        os.environ["PATH"] = path.replace(launcher, "")
        os.putenv("PATH", path)
    if not is_patched:
        sys.meta_path.insert(0, ImportWatch())
        for name in list(filter(has_patch, sys.modules)):
            patch(name)
