"""Connections to the real servers, through the proxy and with the roots that the child would have used."""

import asyncio
import ipaddress
import json
import os
import socket
import ssl
from base64 import b64decode, b64encode
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from urllib.parse import unquote, urlsplit

import h11

from llmcassette.base.urls import host_and_port, is_this_machine
from llmcassette.children.peer import Peer, connected
from llmcassette.children.variables import CA_VARIABLES, http_url

PASSAGE_HEADER = "proxy-llmcassette"  # a web page cannot send a header whose name begins so


@dataclass(frozen=True, slots=True)
class Passage:
    """How a child would have sent a request. A preload says all this; any other client, at most the origin."""

    origin: str = ""  # the scheme, host and port that it would have connected to, whatever its Host header says
    proxy: str | None = None  # empty for none, and None for the one that the variables name
    login: str = ""  # the value of Proxy-Authorization
    is_tunnelled: bool = False  # even plain HTTP goes through the proxy in a tunnel
    roots: str = ""  # a file or a folder
    root_text: str = ""
    identity: tuple[str, str | None] | None = None  # the files of a client certificate and its key
    is_unverified: bool = False
    knows_refusal: bool = False  # a preload sees the answer before the client does

    @classmethod
    def take_from(cls, headers: dict[str, str]) -> "Passage | None":
        login = headers.get("proxy-authorization", "")
        try:
            if is_in_login := login.startswith(_LOGIN_OF_A_PRELOAD):  # some clients can say nothing else to their proxy
                text, login = bytes.fromhex(b64decode(login.split()[1]).decode().partition(":")[2]).decode(), ""
            elif not (text := headers.pop(PASSAGE_HEADER, "")):
                return None
            passage = cls(**{"proxy": "", **json.loads(text)})
            origin = "http" + passage.origin.removeprefix("http").removeprefix("ws")
            if not http_url(origin):
                raise ValueError(origin)
            identity = passage.identity and (passage.identity[0], passage.identity[1])
        except (ValueError, TypeError, AttributeError, LookupError):
            raise h11.RemoteProtocolError(f"its header {PASSAGE_HEADER} is damaged") from None
        return replace(
            passage, origin=origin, login=passage.login or login, identity=identity, knows_refusal=not is_in_login
        )

    @property
    def has_http_proxy(self) -> bool:
        return bool(self.proxy and self.proxy.startswith("http"))

    def login_headers(self) -> list[tuple[str, str]]:
        proxy, login = urlsplit(self.proxy or ""), self.login
        if proxy.username and not login:
            login = "Basic " + b64encode(unquote(f"{proxy.username}:{proxy.password or ''}").encode()).decode()
        return [("Proxy-Authorization", login)] if login else []


_LOGIN_OF_A_PRELOAD = "Basic " + b64encode(b"Proxy-Llmcassette:").decode()


class Upstream:
    def __init__(self, env: Mapping[str, str]) -> None:
        self._env = env
        self._contexts: dict[Passage, ssl.SSLContext] = {}

    def with_proxy(self, passage: Passage, url: str, *, is_recorded: bool) -> Passage:
        """`passage`, with its proxy decided. The variables do not apply to the test's own servers."""
        if passage.proxy is not None:
            return passage
        proxy = self._either_case(f"{urlsplit(url).scheme}_proxy") or self._either_case("all_proxy")
        if not proxy or self._is_excepted(url) or (is_this_machine(host_and_port(url)[0]) and not is_recorded):
            return replace(passage, proxy="")
        return replace(passage, proxy=proxy if "://" in proxy else f"http://{proxy}")

    def _is_excepted(self, url: str) -> bool:
        from urllib import request  # the first child of a process would wait for it

        exceptions = self._either_case("no_proxy")
        for entry in exceptions.split(","):
            with suppress(ValueError):  # a name
                if ipaddress.ip_address(host_and_port(url)[0]) in ipaddress.ip_network(entry.strip(), strict=False):
                    return True
        return bool(request.proxy_bypass_environment(urlsplit(url).netloc, {"no": exceptions}))  # type: ignore[attr-defined]

    def _either_case(self, name: str) -> str:
        return self._env.get(name) or self._env.get(name.upper(), "")

    def _tls(self, passage: Passage) -> ssl.SSLContext:
        trust = replace(passage, origin="", proxy="", login="", is_tunnelled=False, knows_refusal=False)
        if trust not in self._contexts:
            context = ssl.create_default_context()
            for path in {trust.roots, *(self._env.get(name, "") for name in (*CA_VARIABLES, "SSL_CERT_DIR"))}:
                with suppress(OSError):  # a variable that is meant for another program may name no certificate
                    context.load_verify_locations(*((None, path) if os.path.isdir(path) else (path,)))
            if trust.root_text:
                context.load_verify_locations(cadata=trust.root_text)
            if trust.identity:
                context.load_cert_chain(*trust.identity, password="")  # OpenSSL must not ask for one on the terminal
            if trust.is_unverified:
                context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
            self._contexts[trust] = context
        return self._contexts[trust]

    @asynccontextmanager
    async def connect(self, url: str, passage: Passage, *, is_raw: bool = False) -> AsyncIterator[Peer]:
        """To the URL's host, or for plain HTTP to the proxy. With `is_raw`, the child brings its own protocol."""
        is_secure, (host, port) = url.startswith("https:") and not is_raw, host_and_port(url)
        create = asyncio.get_running_loop().create_connection
        if passage.proxy and not passage.has_http_proxy:
            connect = partial(create, sock=await _through_socks(passage.proxy, host, port))
        else:
            first_hop = host_and_port(passage.proxy or url)
            tls = self._tls(passage) if (passage.proxy or "").startswith("https:") else None
            connect = partial(create, host=first_hop[0], port=first_hop[1], ssl=tls)
        async with connected(h11.CLIENT, connect) as server:
            if passage.has_http_proxy and (is_secure or is_raw or passage.is_tunnelled):
                await _open_tunnel(server, passage, host, port)
            if is_secure:
                await server.writer.start_tls(self._tls(passage), server_hostname=host)
            if not is_raw:  # whatever is raw keeps the bytes that came with the proxy's answer
                server.http = h11.Connection(h11.CLIENT)
            yield server


async def _through_socks(proxy: str, host: str, port: int) -> socket.socket:
    from python_socks import ProxyError  # the first child of a process would wait for these
    from python_socks.async_.asyncio import Proxy

    scheme, _, rest = proxy.partition("://")
    try:
        socks = Proxy.from_url(f"socks{4 if '4' in scheme else 5}://{rest}", rdns=scheme != "socks4")
        sock: socket.socket = await socks.connect(host, port)
    except (ProxyError, ValueError) as error:
        raise ConnectionError(f"the SOCKS proxy {urlsplit(proxy).hostname} failed: {error}") from None
    return sock


async def _open_tunnel(server: Peer, passage: Passage, host: str, port: int) -> None:
    address = f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
    headers = [("Host", address), *passage.login_headers()]
    await server.send(h11.Request(method="CONNECT", target=address, headers=headers), h11.EndOfMessage())
    if (status := (await server.receive()).status_code) // 100 != 2:
        raise ConnectionError(f"the proxy {urlsplit(passage.proxy or '').hostname} answered {status}")
