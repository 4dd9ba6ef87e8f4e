"""Whether a value is a credential, judged by its name and by how it looks, and where requests carry credentials."""

import base64
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import lru_cache
from itertools import chain
from urllib.parse import parse_qsl, unquote, urlsplit

from llmcassette import providers
from llmcassette.base.api_keys import KEY_VARIABLES, UNFILLED_KEY_VARIABLES
from llmcassette.base.exchange import Request
from llmcassette.base.headers import header_text
from llmcassette.base.quick_search import quick_search
from llmcassette.redaction.names import Kind, Meaning, describes, meaning_of

REDACTION_PREFIX = "__REDACTED_"
REDACTION = re.compile(r"__REDACTED_(\d{1,9})__")
AUTH_SCHEME = re.compile(r"(?:bearer|basic|token|key|api-?key|digest|bot|dpop|oauth|aws4-[\w-]{1,30}) +", re.IGNORECASE)
COOKIE = re.compile(r"(?<![^;,\s])([^=;,\s]+)=([^;,\s]+)")

_BASE64 = re.compile(r"(?:data:[\w.+/;=-]{0,100};base64,)?[A-Za-z0-9+/_-]{200}")
_has_other_than_base64 = quick_search(r"[^A-Za-z0-9+/_=-]")
_AUTH_HEADER = re.compile(r"auth(?!or\b)|secret|passw|credential|signature|jwt|session")
# These often hold a plain name that picks the answer.
_NAMING_HEADER = re.compile(r"(?:virtual|tenant|org|team|workspace|model|config|prompt|feature|variant)-key")
_SIGNED_PARTS = re.compile(r"(?:Credential|Signature)=([^/,\s]+)")
_COOKIE_ATTRIBUTES = frozenset({"path", "domain", "expires"})
_LOGIN_COOKIE = re.compile(r"sess|sid\b|auth|token|jwt|[cx]srf|login|remember", re.IGNORECASE)

_UUID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.IGNORECASE)
_RANDOM_RUN = re.compile(r"(?<![A-Za-z0-9])(?!0x)(?=[A-Za-z]*\d)[A-Za-z0-9]{16}")
_KEY_CHARACTERS = re.compile(r"[\w+/=.~%:|-]{16,}", re.ASCII)
_LONG_RUN = re.compile(r"[A-Za-z0-9]{7,}")
_SWITCH = re.compile(r"[a-z](?=[A-Z\d])|[A-Z](?=\d)|\d(?=[A-Za-z])")
_PIECE = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+")
_PRONOUNCEABLE = re.compile(r"[^aeiouy\d]{0,3}(?:[aeiouy]{1,3}+[^aeiouy\d]{0,3})++")
_FILE_OR_ADDRESS = re.compile(r"\s|\.[a-z]{2,4}\d?$|^0x[0-9a-fA-F]{40}$")
_SLUG = re.compile(r"[A-Za-z]+(?:[_.-](?:[A-Za-z]+|v?\d+))++")
_PUBLIC_VALUE = re.compile(r"(?:pk|sha\d{1,3}|md5)[_:-]|[a-z]{4,}[/:][^+=]*$|10\.\d{4}|0x[0-9a-fA-F]+$")
# These say where a credential is kept, or stand in for one.
_REFERENCE = re.compile(
    r"\$\{|\$\(|\$[A-Z_]+$|\{\{|[{<][\w .-]*[}>]$|%\w+%$|%\(?\w*\)?s$|arn:|projects/|alias/|secret:|https?://"
    r"|os\.environ|process\.env|(?i:true|false|null|none)$"
)
_MASKED = re.compile(r"\*\*\*|\.\.\.|…|•••")
_SENTENCE = re.compile(r"\s.*[.?!:]$|(?i:\bpass ?word\b)")
_DUMMY_WORD = re.compile("test|fake|dummy|placeholder|example|needed|required|key|token|password", re.IGNORECASE)

PROVIDER_KEY_VARIABLES = (*chain(*KEY_VARIABLES.values()), *UNFILLED_KEY_VARIABLES)


def is_base64(text: str) -> bool:
    """Whether all of `text` is an encoded payload or signature, in which any pattern can occur by chance."""
    start = _BASE64.match(text) if len(text) >= 200 else None
    return start is not None and not _has_other_than_base64(text[start.end() : start.end() + 2**16])


def has_digit(value: str) -> bool:
    return any(map(str.isdigit, value))


def without_scheme(value: str) -> str:
    return value[scheme.end() :] if (scheme := AUTH_SCHEME.match(value)) else value


def looks_secret(value: str) -> bool:
    """False for a dummy such as `test`, `not-needed` or `llama3.1`, which would be found all over ordinary prose."""
    if len(value) >= 16 or (len(value) >= 12 and not _DUMMY_WORD.search(value)):
        return True
    return len(value) >= 8 and not value.isdigit() and "." not in value and has_digit(value)


def looks_random(value: str) -> bool:
    """Whether `value` has a long run of letters and digits. Ids do too, so the name must say that it is a secret."""
    return _RANDOM_RUN.search(value) is not None and not _is_path(without_scheme(value))


def looks_generated(value: str) -> bool:
    """Whether `value` reads as random bytes in some encoding, and not as words and numbers."""
    if not _KEY_CHARACTERS.fullmatch(value) or _FILE_OR_ADDRESS.search(value) or _UUID.fullmatch(value):
        return False
    sample = unquote(value[:300])
    switches = sum(len(_SWITCH.findall(run)) for run in _LONG_RUN.findall(sample))
    return switches >= 4 and not _is_words(sample)


def _is_words(value: str) -> bool:
    """Whether most of `value` is words and long numbers, as in `Smith2020DeepKites` or `shop-tls-2024`."""
    pieces = _PIECE.findall(value.lower() if value.isupper() else value)
    readable = [one for one in pieces if len(one) >= 3 and (one.isdigit() or _PRONOUNCEABLE.fullmatch(one.lower()))]
    is_hex = all(character in "0123456789abcdef" for character in "".join(pieces))
    return not is_hex and sum(map(len, readable)) >= 0.8 * sum(map(len, pieces))


def _is_path(value: str) -> bool:
    # Base64 has either `/` or `-` and `_`, never both.
    return _FILE_OR_ADDRESS.search(value) is not None or ("/" in value and any(mark in value for mark in "._-"))


def is_stand_in(value: str) -> bool:
    """Whether `value` is a reference such as `${API_KEY}`, or a key that its provider has masked."""
    return _REFERENCE.match(value) is not None or _MASKED.search(value) is not None


def is_unmistakable(meaning: Meaning, value: str) -> bool:
    """The rule for prompts and tool calls, where a field called `password` often holds an example."""
    value = without_scheme(value)
    if meaning.kind is Kind.POSSIBLE:
        return _is_opaque(value)
    if meaning.kind not in (Kind.CERTAIN, Kind.LIKELY) or is_stand_in(value):
        return False
    return bool(_UUID.fullmatch(value)) or (looks_random(value) and not _is_words(value)) or looks_generated(value)


def _is_opaque(value: str) -> bool:
    return not _is_path(value) and not _PUBLIC_VALUE.match(value) and looks_generated(value)


def is_credential(meaning: Meaning, value: str) -> bool:
    """The rule for an API's own fields. The more the name says, the less the value has to."""
    token = without_scheme(value)
    if not token or meaning.kind in (Kind.HANDLE, Kind.SIGNATURE, Kind.VALUE) or is_stand_in(token):
        return False
    if meaning.kind is Kind.CERTAIN:
        # A form's label or its error message is often filed under the name of the field.
        return not (" " in token and len(token) < 300 and _SENTENCE.search(token))
    if meaning.kind is Kind.LIKELY:
        if token != value and meaning.noun in ("authorization", "auth"):
            return " " not in token or "=" in token
        is_chosen = looks_secret(token) and has_digit(token) and not _is_path(token)
        is_name = meaning.noun != "password" and _SLUG.fullmatch(token)
        return (is_chosen and not is_name) or looks_generated(token) or (len(token) >= 32 and token.isalpha())
    # A UUID under `key` is an id.
    return _is_opaque(token) or (meaning.noun == "token" and _UUID.fullmatch(token) is not None)


def is_credential_in_link(meaning: Meaning, value: str) -> bool:
    if meaning.kind is Kind.SIGNATURE or meaning.noun == "sig":
        return looks_generated(value.replace(" ", "+")) or looks_random(value)
    if meaning.kind is Kind.BARE and (_UUID.fullmatch(value) or (looks_random(value) and value.isalnum())):
        return True
    return is_credential(meaning, value)


@lru_cache(maxsize=1024)
def header_meaning(name: str) -> Meaning | None:
    """Headers seldom hold data, so their names count for more than those of fields."""
    meaning = meaning_of(name)
    if meaning is None or meaning.kind in (Kind.SIGNATURE, Kind.VALUE):
        is_about_auth = _AUTH_HEADER.search(name) and not describes(name)
        return Meaning(Kind.POSSIBLE, "key") if is_about_auth else None
    if meaning.kind is Kind.HANDLE or name.endswith("tokens"):
        return None
    if meaning == (Kind.POSSIBLE, "key"):
        return meaning if _NAMING_HEADER.search(name) or not name.endswith("key") else Meaning(Kind.LIKELY, "key")
    return meaning._replace(kind=Kind.CERTAIN)


def is_credential_header(name: str, value: str) -> bool:
    meaning = header_meaning(name)
    if meaning is None or not value:
        return meaning is None and value.startswith("Bearer ") and looks_generated(without_scheme(value))
    if meaning.kind is Kind.CERTAIN:
        return value.lower() not in ("true", "false")
    if meaning.kind is Kind.LIKELY:
        return looks_secret(value)
    return is_credential_in_link(Meaning(Kind.BARE, "key"), without_scheme(value))


def is_login_cookie(name: str, value: str) -> bool:
    """False for a setting, such as a language."""
    return _LOGIN_COOKIE.search(name) is not None or _is_random_cookie(name, value)


def _is_random_cookie(name: str, value: str) -> bool:
    return len(value) >= 16 and name.lower() not in _COOKIE_ATTRIBUTES and (has_digit(value) or looks_generated(value))


def credentials_in_headers(headers: Mapping[str, str]) -> Iterator[str]:
    for name, value in headers.items():
        if name in ("cookie", "set-cookie"):
            yield from (found.strip('"') for cookie, found in COOKIE.findall(value) if _is_random_cookie(cookie, found))
        elif is_credential_header(name, value):
            scheme, _, rest = value.partition(" ")
            yield from _SIGNED_PARTS.findall(rest) or [rest.strip() or value]
            if scheme.lower() == "basic":
                with suppress(ValueError):
                    user, _, password = header_text(base64.b64decode(rest)).partition(":")
                    yield password or user


def credentials_in_url(url: str) -> Iterator[str]:
    """Those that the URL alone shows to be credentials, and short values that may be dummies for one.

    A long `token` is left to the redactor, which knows whether an earlier response gave it out as a cursor.
    """
    if "@" in url or "?" in url:
        parts = urlsplit(url)
        if secret := parts.password or parts.username:
            yield unquote(secret)
        for name, value in parse_qsl(parts.query):
            meaning = meaning_of(name)
            if meaning and meaning.kind is Kind.BARE:
                if not looks_secret(value):
                    yield value
            elif meaning and is_credential_in_link(meaning, value):
                yield value


def credentials_in_environment() -> Iterator[str]:
    for name in os.environ:
        if (meaning := meaning_of(name)) and is_unmistakable(meaning, os.environ[name]):
            yield os.environ[name]


def is_token_exchange(request: Request) -> bool:
    body = request.body
    if isinstance(body, dict) and ("grant_type" in body or "grantType" in body):
        return request.method == "POST" and providers.as_model_call(request) is None
    return request.url.partition("?")[0].endswith(
        ("/service-accounts/default/token", "/identity/oauth2/token", ":generateAccessToken")
    )
