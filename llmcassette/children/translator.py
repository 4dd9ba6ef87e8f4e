"""Decides which of a child's traffic is the cassette's, hands that to the route, and turns strangers away."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cache
from urllib.parse import unquote, urlsplit

import h11

from llmcassette.base import grpc_form
from llmcassette.base.compression import MAX_BODY_BYTES
from llmcassette.base.errors import CassetteError, CassetteMiss
from llmcassette.base.exchange import WireRequest
from llmcassette.base.text import printable
from llmcassette.base.urls import host_and_port, hosts_in, is_this_machine, url_matches
from llmcassette.children.answering import ChildRequest, carry, pass_on, play
from llmcassette.children.peer import Peer, headers_of
from llmcassette.children.upstream import Passage, Upstream
from llmcassette.children.variables import BaseUrls, http_url
from llmcassette.interception.backstop import rules
from llmcassette.providers.apis import ENDPOINTS, SOCKETS
from llmcassette.providers.hosts import PROVIDER_HOST, address_of
from llmcassette.providers.model_calls import is_model_method
from llmcassette.recorder.own_server import is_served_by_a_child
from llmcassette.recorder.plans import Capture, Instruction, Plan, Playback, refusal
from llmcassette.recorder.route import let_through, route
from llmcassette.recorder.scope import Scope, Socket
from llmcassette.recorder.sockets.kind import WebSockets
from llmcassette.recorder.sockets.replayed import ReplayedSocket

_MAY_CONNECT = "MAY-CONNECT"  # the method with which the Python preload asks about a client that it cannot record
_NO_RELAY = "This server listens beyond loopback, so it only replays, and passes nothing on."
_NO_UPSTREAM = (
    "Nothing was sent, because this request does not say which provider it is for. Use the base URL in the variables "
    "that llmcassette gives, or start `llmcassette serve` with --upstream URL."
)
_CHILDS_OWN_FAKE = (
    "A child process made this request, to a port that a child serves. If that is a fake which must really be called, "
    "add subprocesses=False."
)


def claims_host(scope: Scope, base_urls: BaseUrls, url: str) -> bool:
    """Whether every request to the URL's host is for the route. Only then may a tunnel to it be opened."""
    is_base_url = host_and_port(url) in base_urls.addresses
    return bool(scope.options.subprocesses or address_of(url).owner or is_base_url or scope.mutes(url))


def claims_request(scope: Scope, base_urls: BaseUrls, wire: WireRequest) -> bool:
    """Until its body is read, a request is claimed if it could be a model call."""
    if scope.options.subprocesses or scope.mutes(wire.url):
        return True
    # The application's own server may share its port with a model.
    if claims_host(scope, base_urls, wire.url) and not is_this_machine(host_and_port(wire.url)[0]):
        return True
    return rules.is_model_call(wire)


def host_pattern(base_urls: BaseUrls, mute: Iterable[str]) -> str:
    """For the preloads: finds each `host:port` whose requests may all be claimed, or are muted by their path."""
    addresses = [f"{host}:{port}" for host, port in base_urls.addresses if not is_this_machine(host)]
    globs = [re.escape(glob.lower()).replace(r"\*", ".*").replace(r"\?", ".") for glob in [*addresses, *hosts_in(mute)]]
    return "|".join([rf"{PROVIDER_HOST}:\d+$", *(rf"^{glob}(:\d+)?$" for glob in globs)])


@cache
def path_pattern() -> str:
    """For the preloads: finds the target of each request that may be a model call. JavaScript reads it too."""
    endpoints = "|".join(dict.fromkeys(endpoint.path for endpoint in ENDPOINTS))
    pattern = "|".join([rf"(?:{endpoints})/*(?:\?|$)", *(socket.path for socket in SOCKETS)])
    return re.sub(r"\?P<\w+>", "", pattern)


@dataclass(frozen=True, slots=True)
class Translator:
    find_scope: Callable[[], Scope]
    base_urls: BaseUrls
    upstream: Upstream
    own_port: int
    is_public: bool  # other machines can reach the server

    async def converse(self, child: Peer, scheme: str, passage: Passage) -> None:
        """`passage` is what is known of the connection before its first request."""
        try:
            while isinstance(head := await child.receive(), h11.Request):
                headers = headers_of(head)
                passage = self.passage_in(headers) or passage
                asked = _read(child, head, headers, scheme, passage)
                is_direct = not passage.origin and head.target.startswith(b"/")
                await self._answer(asked, is_for_us=is_direct or self.is_own(asked.wire.url))
                if child.http.states != {h11.CLIENT: h11.DONE, h11.SERVER: h11.DONE}:
                    break
                child.http.start_next_cycle()
        except h11.RemoteProtocolError as error:
            await _reject(child, error)

    def passage_in(self, headers: dict[str, str]) -> Passage | None:
        """What a preload says of a request. Its header is taken out of `headers`."""
        passage = Passage.take_from(headers)
        # Under `serve`, the child's own proxy is this server.
        is_circular = passage and passage.proxy and self.is_own(passage.proxy)
        return replace(passage, proxy=None) if passage and is_circular else passage

    def is_own(self, url: str) -> bool:
        """A child may reach its base URL through the proxy. A web page may give any name to this machine."""
        parts = urlsplit(url)
        return parts.port == self.own_port and (parts.scheme == "http" or is_this_machine(parts.hostname or ""))

    def opens(self, url: str) -> bool:
        """Whether the TLS in a tunnel to `url` is opened. Only then does a muted path show."""
        scope = self.find_scope()
        has_muted_path = url_matches(url, hosts_in(scope.options.mute))
        return self.is_own(url) or has_muted_path or claims_host(scope, self.base_urls, url)

    def why_no_tunnel(self, url: str, *, is_model: bool = False) -> str:
        """What cannot be recorded goes through unread, wherever the backstop would let it. Empty if it may."""
        scope = self.find_scope()
        if scope.mode.sends or scope.passes(url) or not (is_model or claims_host(scope, self.base_urls, url)):
            return ""
        try:
            action = rules.CALL_A_MODEL if is_model else "connect to"
            path = urlsplit(url).path  # a preload gives a whole connection as its host's root
            rules.check(scope, action, *host_and_port(url), "in a child", "" if path == "/" else path)
        except OSError as error:
            return str(error.strerror)
        return ""

    async def _answer(self, asked: ChildRequest, *, is_for_us: bool) -> None:
        plan = await self._plan(asked, is_for_us=is_for_us)
        if self.is_public and not isinstance(plan, Playback | ReplayedSocket):
            plan = _turned_away(_NO_RELAY)
        if isinstance(plan, Socket):
            return await carry(asked, plan, self.upstream)
        if not isinstance(plan, Playback):
            return await pass_on(asked, self.upstream, plan if isinstance(plan, Capture) else None)
        await asked.child.skip_body()
        return await play(asked, plan)

    async def _plan(self, asked: ChildRequest, *, is_for_us: bool) -> Plan | Socket:
        wire, is_guess = asked.wire, False
        if is_for_us:
            if answer := self._answer_to_web_page(asked):
                return answer
            target = "/" + wire.url.split("/", 3)[3]
            wire.url, is_guess = self.base_urls.real_url(target, wire.headers)
            wire.headers["host"] = urlsplit(wire.url).netloc
        scope = self.find_scope()
        if is_guess and scope.mode.sends:
            return _turned_away(_NO_UPSTREAM, 400)
        if wire.method == _MAY_CONNECT:
            return await self._verdict(asked)
        if wire.headers.get("upgrade", "").lower() == "websocket":
            is_claimed = claims_request(scope, self.base_urls, wire)
            return route(scope, wire.with_body(b""), WebSockets) if is_claimed else Instruction.LET_THROUGH
        if asked.is_upgrade:
            cause = self.why_no_tunnel(wire.url)
            return _turned_away(cause) if cause else Instruction.LET_THROUGH
        if (plan := self._route(wire)) is not Instruction.READ_BODY:
            return plan
        return await self._read_body(asked) or self._route(wire)

    async def _verdict(self, asked: ChildRequest) -> Playback:
        """The preload shows a connection, a gRPC method or a whole request, which the child would send by itself."""
        if too_large := await self._read_body(asked):
            return too_large
        wire = replace(asked.wire, method="POST")
        path = urlsplit(wire.url).path
        if (target := wire.headers.get("grpc-target")) is not None:
            wire.url = grpc_form.url_of(unquote(target), path)
        is_model = is_model_method(path) or rules.is_model_call(wire)
        if is_model and (scope := self.find_scope()).mode.writes:  # the answer is paid for, and nothing keeps it
            rules.warn_of_replay(scope, rules.CALL_A_MODEL, *host_and_port(wire.url), "in a child", path)
        cause = self.why_no_tunnel(wire.url, is_model=is_model)
        return _turned_away(cause) if cause else Playback(200, {}, [])

    async def _read_body(self, asked: ChildRequest) -> Playback | None:
        """Into `asked.wire`. The result is the refusal of one that is too large."""
        content = bytearray()
        async for chunk in asked.child.body():
            content += chunk
            if len(content) > MAX_BODY_BYTES:
                size, host = MAX_BODY_BYTES // 2**20, printable(host_and_port(asked.wire.url)[0])
                problem = CassetteError(
                    f"A child's request to {host} is over the limit of {size} MiB. It was not sent."
                )
                return replace(self.find_scope().refuse(problem), status=413)
        asked.wire.with_body(bytes(content))
        return None

    def _route(self, wire: WireRequest) -> Plan:
        scope = self.find_scope()  # the block may have ended while the body came
        if not claims_request(scope, self.base_urls, wire):
            return let_through(scope, wire)
        had_problems = bool(scope.problems)
        plan = route(scope, wire)
        is_first_miss = not had_problems and scope.problems and isinstance(scope.problems[0], CassetteMiss)
        if is_first_miss and not scope.options.subprocesses and is_served_by_a_child(wire.url):
            scope.problems[0].add_note(_CHILDS_OWN_FAKE)
        return plan

    def _answer_to_web_page(self, asked: ChildRequest) -> Playback | None:
        """Any page that is open in a browser on this machine can send requests to loopback."""
        wire = asked.wire
        host, origin = host_and_port(wire.url)[0], wire.headers.get("origin")
        if not (self.is_public or is_this_machine(host) or host.endswith(".internal")):  # as in host.docker.internal
            return _turned_away(f"This server answers only to a loopback name, not to {printable(host)}.")
        if origin is None:
            is_foreign = wire.headers.get("sec-fetch-site") == "cross-site"  # an image or a link has no origin
            return _turned_away("This server answers no web page of another site.") if is_foreign else None
        if not (http_url(origin) and is_this_machine(host_and_port(origin)[0])):
            return _turned_away(f"This server answers only web pages on loopback, not {printable(origin)}.")
        asked.cors = {"access-control-allow-origin": origin, "access-control-expose-headers": "*"}
        if wire.method == "OPTIONS" and (method := wire.headers.get("access-control-request-method")):
            names = wire.headers.get("access-control-request-headers", "")
            return Playback(200, {"access-control-allow-methods": method, "access-control-allow-headers": names}, [])
        return None


def _read(child: Peer, head: h11.Request, headers: dict[str, str], scheme: str, passage: Passage) -> ChildRequest:
    url = head.target.decode()
    if url.startswith("/"):  # a proxy is given the whole URL
        origin = passage.origin or f"{scheme}://{headers.get('host', 'localhost')}"
        url = origin.removesuffix(":443" if origin.startswith("https:") else ":80") + url
    if not (parts := http_url(url)):
        raise h11.RemoteProtocolError(f"{url!r} is not an HTTP URL")
    url = url if parts.path else parts._replace(path="/").geturl()
    return ChildRequest(child, head, WireRequest(head.method.decode(), url, headers, is_body_read=False), passage)


def _turned_away(cause: str, status: int = 403) -> Playback:
    """Unlike a refusal, this fails no test: a stranger must not be able to."""
    return replace(refusal(CassetteError(cause)), status=status)


async def _reject(child: Peer, error: Exception) -> None:
    if child.http.our_state in (h11.IDLE, h11.SEND_RESPONSE):
        text = printable(f"llmcassette cannot read this as an HTTP/1.1 request: {error}").encode()
        headers = [("content-length", str(len(text))), ("connection", "close")]
        await child.send(h11.Response(status_code=400, headers=headers), h11.Data(data=text), h11.EndOfMessage())
