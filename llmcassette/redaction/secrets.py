"""What a secret looks like, and where requests carry them."""

import base64
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cache, lru_cache
from urllib.parse import parse_qsl, unquote, urlsplit

from llmcassette import providers
from llmcassette.base.exchange import Request

REDACTION_PREFIX = "__REDACTED_"
REDACTION = re.compile(r"__REDACTED_(\d{1,9})__")

# Each shape with text that it must contain, since looking for that text is far quicker than running the pattern.
_SHAPES = {
    "sk-": r"sk-(?=[\w-]*(?:[A-Z]|[a-z]{20}|\d{8}|(?=[a-z]*\d)[a-z\d]{12}))[\w-]{20,}",  # not a slug of words
    "sk_": r"(?:gsk_|sk_(?:live|test)_)[A-Za-z0-9]{20,}",
    "AIza": r"AIza[\w-]{30,}",
    "ya29.": r"ya29\.[\w.-]{20,}[\w-]",
    "IA": r"A[KS]IA[A-Z0-9]{16}(?![A-Za-z0-9])",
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
# A key starts a word, which an escaped line break or a percent-encoded character before it does not change.
_STARTS_WORD = r"(?:(?<![\w-])|(?<=\\[nrt])|(?<=%[0-9A-F]{2}))"
_PATTERNS = {clue: _STARTS_WORD + shape for clue, shape in _SHAPES.items()} | {
    "PRIVATE KEY-": r"-----BEGIN [A-Z ]*PRIVATE KEY-----[\w\s+/=\\:,-]{16,}?-----END [A-Z ]*PRIVATE KEY-----",
    "X-Amz-S": r"(?:(?<=X-Amz-Signature=)|(?<=X-Amz-Security-Token=))[\w%.-]{16,}",
    "X-Goog-Signature": r"(?<=X-Goog-Signature=)\w{16,}",
}
SHAPE_CLUES = tuple(_PATTERNS)

_BASE64 = re.compile(r"(?:data:[\w.+/;=-]{0,100};base64,)?[A-Za-z0-9+/_-]{200}")
_NOT_BASE64 = re.compile(r"[^A-Za-z0-9+/_=-]")
_SECRET_HEADER = re.compile(
    r"auth(?!or\b)|token(?!s)|secret|passw|credential|signature|jwt|(?<!idempotency-)(?<!cache-)(?:\b|api|_)key\b"
)
_QUERY_PAIR = re.compile(r"[?&]([\w-]{6,40})=([\w~+%-]{16,})")
_URL_PASSWORD = re.compile(r"://[^\s:/@]*:([^\s/@]+)@")
_SIGNED_PARTS = re.compile(r"(?:Credential|Signature)=([^/,\s]+)")

# A field or query parameter whose name ends in one of these holds a credential. Case, `_` and `-` do not count.
_CREDENTIAL_ENDINGS = tuple(
    """
    apikey apitoken apisecret accesskey accesskeyid secretkey privatekey subscriptionkey accesstoken refreshtoken
    idtoken authtoken authorizationtoken bearertoken sessiontoken securitytoken subjecttoken webidentitytoken
    clientsecret clientassertion codeverifier xamzsignature xamzcredential xgoogsignature xgoogcredential
    password passwd
    """.split()
)
# These are as often plain data, so they count only when the value looks like a secret.
_AMBIGUOUS_NAMES = frozenset({"key", "token", "secret", "sig", "appid", "assertion", "authorization"})
_RANDOM_RUN = re.compile(r"(?<![A-Za-z0-9])(?!0x)(?=[A-Za-z]*\d)[A-Za-z0-9]{16}")
_PATH_OR_FILE = re.compile(r"\s|/.*[._-]|[._-].*/|\.[a-z]{2,4}\d?$|^0x")
_DUMMY_WORD = re.compile("test|fake|dummy|placeholder|example|needed|required|key|token|password", re.IGNORECASE)

PROVIDER_KEY_VARIABLES = (
    "OPENAI_API_KEY",
    "AZURE_OPENAI_API_KEY",
    "AZURE_OPENAI_AD_TOKEN",
    "ANTHROPIC_API_KEY",
    "ANTHROPIC_AUTH_TOKEN",
    "GOOGLE_API_KEY",
    "GEMINI_API_KEY",
    "GROQ_API_KEY",
    "CO_API_KEY",
    "MISTRAL_API_KEY",
    "OPENROUTER_API_KEY",
    "DEEPSEEK_API_KEY",
    "XAI_API_KEY",
    "HF_TOKEN",
    "AWS_SECRET_ACCESS_KEY",
    "AWS_SESSION_TOKEN",
    "AWS_BEARER_TOKEN_BEDROCK",
)


@cache
def shape_for(clue: str) -> re.Pattern[str]:
    return re.compile(_PATTERNS[clue], re.ASCII)


def is_base64(text: str) -> bool:
    """Whether all of `text` is an encoded payload or signature, in which any pattern can occur by chance."""
    start = _BASE64.match(text) if len(text) >= 200 else None
    return start is not None and not _NOT_BASE64.search(text, start.end(), start.end() + 2**16)


def looks_secret(value: str) -> bool:
    """False for a dummy such as `test`, `not-needed` or `llama3.1`, which would be found all over ordinary prose."""
    if len(value) >= 16 or (len(value) >= 12 and not _DUMMY_WORD.search(value)):
        return True
    return len(value) >= 8 and not value.isdigit() and "." not in value and any(map(str.isdigit, value))


def looks_random(value: str) -> bool:
    return _RANDOM_RUN.search(value) is not None and not _PATH_OR_FILE.search(value.removeprefix("Bearer "))


@lru_cache(maxsize=4096)
def credential_name(name: str) -> bool | None:
    """True for a field that holds a credential, None for one that may, and False for any other."""
    plain = name.lower().replace("_", "").replace("-", "")
    return plain.endswith(_CREDENTIAL_ENDINGS) or (None if plain in _AMBIGUOUS_NAMES else False)


def is_credential(name: str, value: str) -> bool:
    verdict = credential_name(name)
    if verdict is not None:
        return verdict and bool(value)
    if value.startswith(("Bearer ", "Basic ")):
        return name.lower() == "authorization"
    return len(value) >= 16 and any(map(str.isdigit, value)) and not _PATH_OR_FILE.search(value)


def credentials_in_links(text: str) -> Iterator[str]:
    """Those in the URLs that a text quotes."""
    if "?" in text and "=" in text:
        yield from (value for name, value in _QUERY_PAIR.findall(text) if credential_name(name) and looks_random(value))
    if "://" in text and "@" in text:
        yield from (value for value in _URL_PASSWORD.findall(text) if looks_secret(value) and value[0] not in "${<")


@lru_cache(maxsize=1024)
def _is_secret_header(name: str) -> bool:
    return _SECRET_HEADER.search(name) is not None and name != "www-authenticate"


def credentials_in_headers(headers: Mapping[str, str]) -> Iterator[str]:
    for name, value in headers.items():
        if name in ("cookie", "set-cookie"):
            # Short cookies are settings, such as a language.
            yield from (found for found in re.findall(r"=([^;,\s]{16,})", value) if any(map(str.isdigit, found)))
        elif _is_secret_header(name):
            scheme, _, rest = value.partition(" ")
            yield from _SIGNED_PARTS.findall(rest) or [rest.strip() or value]
            if scheme.lower() == "basic":
                with suppress(ValueError):
                    user, _, password = base64.b64decode(rest).decode().partition(":")
                    yield password or user


def credentials_in_url(url: str) -> Iterator[str]:
    """Includes the short values of ambiguous parameters, which `looks_secret` then rules out."""
    if "@" in url or "?" in url:
        parts = urlsplit(url)
        if secret := parts.password or parts.username:
            yield unquote(secret)
        for name, value in parse_qsl(parts.query):
            if is_credential(name, value) or (credential_name(name) is None and not looks_secret(value)):
                yield value


def is_token_exchange(request: Request) -> bool:
    body = request.body
    if isinstance(body, dict) and ("grant_type" in body or "grantType" in body):
        return request.method == "POST" and providers.as_model_call(request) is None
    return request.url.partition("?")[0].endswith(
        ("/service-accounts/default/token", "/identity/oauth2/token", ":generateAccessToken")
    )
