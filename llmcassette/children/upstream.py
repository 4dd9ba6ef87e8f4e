"""Connections to the real servers, through the proxy and with the roots that the user had set."""

import asyncio
import os
import ssl
from base64 import b64encode
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from functools import cached_property, partial
from urllib.parse import SplitResult, unquote, urlsplit

import h11

from llmcassette.base.urls import host_and_port
from llmcassette.children.peer import Peer, connected
from llmcassette.children.variables import CA_VARIABLES


class Upstream:
    def __init__(self, env: Mapping[str, str]) -> None:
        self._env = env

    def proxy_for(self, url: str) -> SplitResult | None:
        parts = urlsplit(url)
        if not (proxy := self._either_case(f"{parts.scheme}_proxy") or self._either_case("all_proxy")):
            return None
        from urllib import request

        if request.proxy_bypass_environment(parts.netloc, {"no": self._either_case("no_proxy")}):  # type: ignore[attr-defined]
            return None
        return urlsplit(proxy if "://" in proxy else f"http://{proxy}")

    def _either_case(self, name: str) -> str:
        return self._env.get(name) or self._env.get(name.upper(), "")

    @cached_property
    def _tls(self) -> ssl.SSLContext:
        context = ssl.create_default_context()
        for path in {self._env.get(name, "") for name in (*CA_VARIABLES, "SSL_CERT_DIR")}:
            with suppress(OSError):  # a variable that is meant for another program may name no certificate
                context.load_verify_locations(*((None, path) if os.path.isdir(path) else (path,)))
        return context

    @asynccontextmanager
    async def connect(self, url: str, proxy: SplitResult | None, *, is_raw: bool = False) -> AsyncIterator[Peer]:
        """To the URL's host, or for plain HTTP to the proxy. With `is_raw`, the child brings its own protocol."""
        if proxy and proxy.scheme not in ("http", "https"):
            raise ConnectionError(f"the calls of a child process cannot go through a {proxy.scheme} proxy")
        is_secure = url.startswith("https:") and not is_raw
        first_hop = host_and_port(proxy.geturl() if proxy else url)
        tls = self._tls if (proxy.scheme == "https" if proxy else is_secure) else None
        connect = partial(asyncio.get_running_loop().create_connection, host=first_hop[0], port=first_hop[1], ssl=tls)
        async with connected(h11.CLIENT, connect) as server:
            if proxy and (is_secure or is_raw):
                await _open_tunnel(server, proxy, *host_and_port(url))
                if is_secure:
                    await server.writer.start_tls(self._tls, server_hostname=host_and_port(url)[0])
                    server.http = h11.Connection(h11.CLIENT)
            yield server


def login_of(proxy: SplitResult) -> list[tuple[str, str]]:
    login = unquote(f"{proxy.username}:{proxy.password or ''}").encode()
    return [("Proxy-Authorization", f"Basic {b64encode(login).decode()}")] if proxy.username else []


async def _open_tunnel(server: Peer, proxy: SplitResult, host: str, port: int) -> None:
    address = f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
    headers = [("Host", address), *login_of(proxy)]
    await server.send(h11.Request(method="CONNECT", target=address, headers=headers), h11.EndOfMessage())
    if (status := (await server.receive()).status_code) // 100 != 2:
        raise ConnectionError(f"the proxy {proxy.hostname} answered {status}")
