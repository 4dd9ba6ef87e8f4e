"""What is stored of the headers that cannot all be dropped.

Of a response, those that clients act on, and cookies without their values. Of a WebSocket's handshake, the subprotocols
without the keys that some clients put among them.
"""

import re
from collections.abc import Iterator, Mapping
from email.utils import mktime_tz, parsedate_tz
from fnmatch import fnmatchcase
from itertools import pairwise

from llmcassette import providers
from llmcassette.base.clock import real_time
from llmcassette.base.exchange import Request
from llmcassette.base.grpc_form import TRAILER
from llmcassette.providers.fields import SDK_HEADERS
from llmcassette.redaction.redactor import Redactor
from llmcassette.redaction.secrets import REDACTION, looks_random

_KEPT = re.compile(
    "content-type|content-range|content-disposition|location|link|www-authenticate|retry-after|sec-websocket-protocol|"
    + SDK_HEADERS
)
# A caching client sends these back in a conditional request, whose headers are part of the key.
_VALIDATORS = ("etag", "last-modified")
# A body is stored decoded, so these would be false on replay.
_FRAMING = ("content-encoding", "content-length", "transfer-encoding")
# Both sides send these for reasons of their own, so equal values are chance.
_NO_ECHO = re.compile(
    "content-|accept|if-|(?:connection|keep-alive|cache-control|pragma|date|host|referer|transfer-encoding)$"
    "|upgrade$|sec-websocket-"
)
_SHORTEST_ECHO = 8  # under another name
COOKIE_VALUE = "placeholder"

_KEY_WORDS = r"(?:key|token|bearer|auth|authorization|secret|password|jwt)"
_NAME_AND_KEY = re.compile(rf"(?i).*?(?:{_KEY_WORDS}|openai-organization|openai-project)[.=](.+)")
_ANNOUNCES_A_KEY = re.compile(rf"(?i)[\w-]*{_KEY_WORDS}")
_ANY_KEY = "<key>"


def worth_keeping(headers: Mapping[str, str], request: Request, wanted: tuple[str, ...]) -> dict[str, str]:
    """`wanted` are the names and globs of `keep_headers`."""
    # With no body to measure, this header is the answer.
    is_length_asked = request.method == "HEAD" and "content-encoding" not in headers
    return {
        name: value
        # gRPC's trailing metadata keep their order, which the application sees.
        for name, value in sorted(headers.items(), key=lambda pair: TRAILER if pair[0].startswith(TRAILER) else pair[0])
        if _KEPT.fullmatch(name)
        or (name in _VALIDATORS and not providers.as_model_call(request))
        or (name == "content-length" and is_length_asked)
        or (wanted and name not in _FRAMING and any(fnmatchcase(name, glob.lower()) for glob in wanted))
    }


def echoes(received: Mapping[str, str], sent: Mapping[str, str]) -> dict[str, str]:
    """For each response header that repeats one of the request's, the name of that one."""
    sent_as = {value: name for name, value in sent.items() if len(value) >= _SHORTEST_ECHO}
    found = {
        name: name if sent.get(name) == value else sent_as[value]
        for name, value in received.items()
        if value in sent_as or sent.get(name) == value
    }
    return {name: found[name] for name in sorted(found) if not (_NO_ECHO.match(name) or _NO_ECHO.match(found[name]))}


def cookies_without_values(cookies: str, headers: Mapping[str, str], redactor: Redactor) -> str:
    """Each cookie with a stand-in value, and with no date on which it would stop replaying."""
    now = sent_at(headers) or real_time()
    lines = []
    for cookie in cookies.splitlines():
        pair, *attributes = (part.strip() for part in cookie.split(";"))
        name, has_value, value = pair.partition("=")
        lasting = [one for one in attributes if one and not one.lower().startswith(("expires", "max-age"))]
        if any(_has_ended(one, now) for one in attributes):
            lines.append("; ".join([f"{name}=", *lasting, "Max-Age=0"]))
        elif has_value:
            # A request that quotes the value, as forms quote a CSRF token, is stored with this same redaction.
            redacted = redactor.text(value)
            stand_in = redacted if not value or REDACTION.fullmatch(redacted) else COOKIE_VALUE
            lines.append("; ".join([f"{name}={stand_in}", *lasting]))
    return "\n".join(lines)


def _has_ended(attribute: str, now: float) -> bool:
    """A server deletes a cookie by saying that it has expired."""
    name, _, value = attribute.lower().partition("=")
    if name == "max-age":
        return value == "0" or value.startswith("-")
    return name == "expires" and (end := _epoch_of(value)) is not None and end <= now


def sent_at(headers: Mapping[str, str]) -> float | None:
    """By the server's clock."""
    return _epoch_of(headers.get("date", ""))


def _epoch_of(http_date: str) -> float | None:
    parsed = parsedate_tz(http_date)
    return mktime_tz(parsed) if parsed and 1900 < parsed[0] < 10_000 else None


def stored_subprotocols(header: str) -> dict[str, str]:
    """Each subprotocol that the client offers, and how it is stored. Any key matches any other."""
    return {name: name.removesuffix(key) + _ANY_KEY if key else name for name, key in _subprotocols_and_keys(header)}


def keys_in_subprotocols(header: str) -> list[str]:
    return [key for _, key in _subprotocols_and_keys(header) if key]


def _subprotocols_and_keys(header: str) -> Iterator[tuple[str, str]]:
    for before, name in pairwise(["", *filter(None, map(str.strip, header.split(",")))]):
        if named := _NAME_AND_KEY.fullmatch(name):
            yield name, named[1]
        elif _ANNOUNCES_A_KEY.fullmatch(before) or any(len(one) >= 20 and looks_random(one) for one in name.split(".")):
            yield name, name
        else:
            yield name, ""
