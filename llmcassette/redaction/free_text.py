"""Credentials that a text spells out with their name: in links, connection strings, settings, code, JSON and XML."""

import re
from collections.abc import Iterator
from urllib.parse import unquote

from llmcassette.redaction.names import Kind, Meaning, meaning_of
from llmcassette.redaction.secrets import (
    REDACTION_PREFIX,
    has_digit,
    is_credential_in_link,
    is_stand_in,
    is_unmistakable,
    looks_generated,
    looks_secret,
)

# The end of a name that may be a credential's, and what joins it to its value. This runs on lower-case text.
_NAME = r"(?:key|token|secret|pass|pwd|sig|hmac|credential|auth|assertion|cookie|jwt)[a-z0-9_-]{0,24}"
_JOINT = r"""%3d|\\u003d|>|\\{0,3}["']?\]? {0,3}(?:=>|:=|[:=]) {0,3}"""
_NAME_END = re.compile(rf"{_NAME}+(?P<joint>=(?![ =])|{_JOINT})")
_NAME_START = re.compile(r"(?:\\u00[0-9a-f]{2}|\\[nrt]|%[0-9A-F]{2})?([\w-]+)\Z", re.ASCII)
# A stream's fields are searched run together, so a value ends where the next link begins.
_TOKEN = re.compile(
    r"""\\{0,3}["']?(?:(?i:bearer|basic|token) )?((?:(?!https?://|%26)[\w+/.~%-]|\\/|\\u00(?:2[bB]|3[dD])){8,}+={0,2})""",
    re.ASCII,
)
_PASSWORD = re.compile(r"""\{([^{}"\\\n]{1,200})\}|\\?["']([^"'\\\n]{1,200})\\?["']|([^\s;"'\\`]{1,200})""")
_CONNECTION_SETTING = re.compile(r"\b(?:server|host|source|user|user id|username|uid|database|dbname|dsn)=|jdbc:")
_EXAMPLE_PASSWORD = re.compile(r"\D*(?:pass|pwd|secret|example|test|dummy|change)\D*|x+|pw|[?%s]+", re.IGNORECASE)
_CODE = re.compile(r"[A-Za-z_][\w.]*[(\[]|[a-z_]+\.[a-z_.]+$")
_BEARER = re.compile(r"Bearer ([\w+/=.~-]{16,})", re.ASCII)
_USER_AND_PASSWORD = re.compile(
    r"""(?::\\?/\\?/(?P<user>[\w.%+@$-]{0,200}+):|jdbc:oracle:\w{1,9}:\w{1,99}/)(?P<password>[^\s/"\\]{1,400})@"""
)
_USER_ALONE = re.compile(r"://([\w-]{20,200})@")
_FUNCTION_KEY = re.compile(r"\.azurewebsites\.net/[^\s?\"]{0,200}\?(?:[^\s\"]{0,200}&)?code=([\w%=+/-]{30,})")

# Any text in which this module finds something matches this.
FREE_TEXT_CLUES = rf"""(?i-u:{_NAME}(?:{_JOINT}))|Bearer |\.azurewebsites\.net/|(?::\\?/\\?/|jdbc:oracle:)[^ "]*@"""


def passwords_in_links(text: str) -> Iterator[tuple[int, int]]:
    if "@" in text:
        for link in _USER_AND_PASSWORD.finditer(text):
            password = link["password"]
            # `host:8080?from=me@example.com` has a port, and `postgres:postgres` is a published default.
            if _is_real_password(password) and password != link["user"] and not re.match(r"\d+[?#,]", password):
                yield link.span("password")
        yield from (user.span(1) for user in _USER_ALONE.finditer(text) if looks_generated(user[1]))


def named_credentials(text: str) -> Iterator[tuple[int, int]]:
    if "Bearer " in text:
        yield from (token.span(1) for token in _BEARER.finditer(text) if looks_generated(token[1]))
    if "=" not in text and ":" not in text and ">" not in text and "%3" not in text:
        return
    if "code=" in text:
        yield from (key.span(1) for key in _FUNCTION_KEY.finditer(text))
    lowered = text.replace("İ", "I").lower()  # the one letter that grows when lowered, which would shift positions
    done = 0  # no value is read twice, which keeps the time linear
    for end in _NAME_END.finditer(lowered):
        name = _NAME_START.search(text, max(end.start() - 48, 0), end.start("joint")) if end.end() >= done else None
        if name and (meaning := meaning_of(name[1])):
            token = _TOKEN.match(text, end.end())
            done = token.end() if token else done
            span = _credential_after(name, end, token, meaning)
            if span and REDACTION_PREFIX not in text[span[0] : span[1]]:
                done = span[1]
                yield span


def _credential_after(
    name: re.Match[str], end: re.Match[str], token: re.Match[str] | None, meaning: Meaning
) -> tuple[int, int] | None:
    text, joint = name.string, end["joint"]
    before = text[max(name.start(1) - 6, 0) : name.start(1)]
    is_parameter = joint in ("=", "%3d", "\\u003d") and before.endswith(("?", "&", "&amp;", "\\u0026", "%26", "%3F"))
    if meaning.noun == "password" and joint == "=" and (span := _password(end, text, is_parameter=is_parameter)):
        return span
    if not token:
        return None
    value = token[1].rstrip(".")
    plain = unquote(value.replace("\\/", "/").replace("\\u00", "%"))
    if meaning.kind is Kind.SIGNATURE or meaning.noun == "sig":
        is_signed = is_parameter or (joint == "=" and token.start(1) == end.end())
        is_secret = is_signed and is_credential_in_link(meaning, plain)
    elif meaning.kind is Kind.BARE:
        is_secret = is_parameter and is_credential_in_link(meaning, plain)
    else:
        is_secret = is_unmistakable(meaning, plain)
    return (token.start(1), token.start(1) + len(value)) if is_secret else None


def _password(end: re.Match[str], text: str, *, is_parameter: bool) -> tuple[int, int] | None:
    """People choose passwords, so one in a connection string counts however plain it looks."""
    found = _PASSWORD.match(text, end.end())
    if not found or not found.lastindex:
        return None
    start, value = found.start(found.lastindex), found[found.lastindex]
    is_closed = found.lastindex < 3 or text.startswith(";", found.end())
    if not is_closed:
        value = (value.partition("&")[0] if is_parameter else value).rstrip(".,?)")
    is_template = value.isidentifier() and found.lastindex == 1 and not has_digit(value)
    if not value or is_template or not _is_real_password(value) or (not is_closed and _CODE.match(value)):
        return None
    # Commas between the settings mean a function's arguments, where a word is a variable.
    is_argument = text.startswith((",", ")"), start + len(value)) or text.endswith((", ", "("), 0, end.start())
    is_connection = not is_argument and _CONNECTION_SETTING.search(end.string, max(start - 200, 0), start + 200)
    is_setting = not is_argument and looks_secret(value) and has_digit(value) and not value.startswith("/")
    return (start, start + len(value)) if is_connection or is_setting else None


def _is_real_password(value: str) -> bool:
    is_example = value[0] in "<[" or _EXAMPLE_PASSWORD.fullmatch(value) or REDACTION_PREFIX in value
    return not is_example and not is_stand_in(value)
