"""Credentials in free text: those that are known by their form, and those that a text spells out with their name."""

import re
from collections.abc import Iterator
from functools import cache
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
from llmcassette.redaction.stand_ins import DEAD_SIGNATURE

# Credentials that are known by their form.

# Each pattern is filed under text that it must contain, since looking for that text is far quicker than the pattern.
_SHAPES = {
    "sk-": r"sk-(?=[\w-]*(?:[A-Z]|[a-z]{20}|\d{8}|(?=[a-z]*\d)[a-z\d]{12}))[\w-]{20,}",  # not a slug of words
    "sk_": r"(?:gsk_|sk_(?:live|test)_)[A-Za-z0-9]{20,}",
    "ek_": r"ek_[A-Za-z0-9]{20,}",
    "whsec_": r"whsec_[A-Za-z0-9+/]{24,}={0,2}",
    "ABSK": r"ABSK[A-Za-z0-9+/]{60,}={0,2}",
    "glpat-": r"glpat-[\w-]{20,}",
    "AIza": r"AIza[\w-]{30,}",
    "ya29.": r"ya29\.[\w.-]{20,}[\w-]",
    "AKIA": r"AKIA[A-Z0-9]{16}(?![A-Za-z0-9])",
    "ASIA": r"ASIA[A-Z0-9]{16}(?![A-Za-z0-9])",
    "hf_": r"hf_[A-Za-z0-9]{30,}",
    "r8_": r"r8_[A-Za-z0-9]{30,}",
    "xai-": r"xai-[A-Za-z0-9]{30,}",
    "pplx-": r"pplx-[A-Za-z0-9]{30,}",
    "tvly-": r"tvly-[\w-]{24,}",
    "ghp_": r"ghp_[A-Za-z0-9]{30,}",
    "gho_": r"gho_[A-Za-z0-9]{30,}",
    "ghs_": r"ghs_[A-Za-z0-9]{30,}",
    "_pat_": r"github_pat_\w{30,}",
    "xox": r"xox[abprs]-[\w-]{20,}",
    ".eyJ": r"eyJ[\w-]{8,}\.eyJ[\w-]{8,}\.[\w-]{8,}",
}
# A key starts a word. It also does so after an escaped line break or a percent-encoded character.
_STARTS_WORD = r"(?:(?<![\w-])|(?<=\\[nrt])|(?<=%[0-9A-F]{2}))"
_PATTERNS = {clue: _STARTS_WORD + shape for clue, shape in _SHAPES.items()} | {
    DEAD_SIGNATURE: rf"{_STARTS_WORD}eyJ[\w-]*+\.[\w-]++\.{DEAD_SIGNATURE}[\w-]{{15}}",
    "PRIVATE KEY-": r"-----BEGIN [A-Z ]{0,20}PRIVATE KEY-----(?:[\w\s+/=\\:,]|-(?!----)){16,}+"
    r"-----END [A-Z ]{0,20}PRIVATE KEY-----",
    "X-Amz-S": r"(?:(?<=X-Amz-Signature=)|(?<=X-Amz-Security-Token=))[\w%.-]{16,}",
    "X-Goog-Signature": r"(?<=X-Goog-Signature=)\w{16,}",
    "auth_tokens": r"auth_tokens(?:/|%2F)(?=[\w-]{0,40}[A-Z\d])[\w-]{16,}",
    "bedrock-api-key-": r"bedrock-api-key-[A-Za-z0-9+/]{60,}={0,2}",
    "hooks.slack.com": r"(?<=hooks\.slack\.com/services/)\w{8,14}/\w{8,14}/\w{20,}",
    "/api/webhooks/": r"(?<=/api/webhooks/)\d{17,20}/[\w-]{60,}",
}
# These keys can be long enough to pass for a base64 payload.
_LONG_KEYS = ("sk-", "ABSK", "bedrock-api-key-", "auth_tokens")


# Credentials that follow their name, or stand in a link.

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
FREE_TEXT_CLUES = "|".join(
    [
        rf"(?i-u:{_NAME}(?:{_JOINT}))",
        r"""Bearer |\.azurewebsites\.net/|(?::\\?/\\?/|jdbc:oracle:)[^ "]*@""",
        *map(re.escape, _PATTERNS),
    ]
)


def shapes_in(text: str) -> Iterator[tuple[int, int]]:
    for clue in [clue for clue in _PATTERNS if clue in text]:
        yield from (match.span() for match in _compiled(clue).finditer(text))


def shapes_at_start(text: str) -> list[tuple[int, int]]:
    """For base64 text, where a shape further on would be there by chance."""
    return [match.span() for clue in _LONG_KEYS if text.startswith(clue) and (match := _compiled(clue).match(text))]


@cache
def _compiled(clue: str) -> re.Pattern[str]:
    return re.compile(_PATTERNS[clue], re.ASCII)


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
