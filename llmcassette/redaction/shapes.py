"""Secrets that are known by their form alone, wherever they stand."""

import re
from collections.abc import Iterator
from functools import cache

from llmcassette.redaction.stand_ins import DEAD_SIGNATURE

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
SHAPE_CLUES = "|".join(map(re.escape, _PATTERNS))
# These keys can be long enough to pass for a base64 payload.
_LONG_KEYS = ("sk-", "ABSK", "bedrock-api-key-", "auth_tokens")


@cache
def _compiled(clue: str) -> re.Pattern[str]:
    return re.compile(_PATTERNS[clue], re.ASCII)


def shapes_in(text: str) -> Iterator[tuple[int, int]]:
    for clue in [clue for clue in _PATTERNS if clue in text]:
        yield from (match.span() for match in _compiled(clue).finditer(text))


def shapes_at_start(text: str) -> list[tuple[int, int]]:
    """For base64 text, where a shape further on would be there by chance."""
    return [match.span() for clue in _LONG_KEYS if text.startswith(clue) and (match := _compiled(clue).match(text))]
