"""Finding the secrets in a text or in bytes, and numbering them."""

import base64
import codecs
import re
from bisect import bisect_right
from collections.abc import Callable, Collection, Iterable
from functools import lru_cache, partial
from urllib.parse import quote, unquote

from llmcassette.base.quick_search import quick_search
from llmcassette.base.spans import Span, splice
from llmcassette.redaction import escapes
from llmcassette.redaction.fields import FieldJudge, login_tokens
from llmcassette.redaction.free_text import (
    FREE_TEXT_CLUES,
    named_credentials,
    passwords_in_links,
    shapes_at_start,
    shapes_in,
)
from llmcassette.redaction.secrets import (
    REDACTION,
    REDACTION_PREFIX,
    is_base64,
    looks_secret,
)
from llmcassette.redaction.stand_ins import placeholder_of

_BASE64_START = re.compile(r"(data:[\w.+/;=-]{0,100};base64,|(?=[\w+/-]{40}))")
_BASE64_HEAD = re.compile(r"[\w+/-]{40}", re.ASCII)
_OFTEN_ESCAPED = re.compile(r'[^!-~]|["\\]')
_UNDECODED = re.compile("[\udc80-\udcff]")
_SMALLEST_DOCUMENT, _LARGEST_DOCUMENT = 40, 2**22
_LARGEST_MESSAGE = 2**16
_MEDIA_SIGNATURE = re.compile(rb"\x89PNG|\xff[\xd8\xf1-\xfb]|GIF8|RIFF|ID3|OggS|fLaC|%PDF|\x1aE\xdf\xa3|(?s:....)ftyp")
# A pattern matches fewer characters, or digits alone, by chance in sound that has no header.
_SHORTEST_BINARY_MATCH = 10
_READABLE_RUN = re.compile(rf"[^\x00-\x1f\x7f\udc80-\udcff]{{{_SHORTEST_BINARY_MATCH},}}")
_has_clue = quick_search(rf"{FREE_TEXT_CLUES}|{escapes.CLUES}|{REDACTION_PREFIX}")
_short_text_has_clue = lru_cache(maxsize=4096)(_has_clue)  # names and settings come again in every test


class TextRedactor:
    """Replaces each secret by a numbered redaction, such as `__REDACTED_1__`.

    One redactor serves a whole test, so that a secret keeps its number.
    """

    def __init__(self, patterns: Iterable[re.Pattern[str]] = ()) -> None:
        self._patterns = list(patterns)
        self._judge = FieldJudge()
        self._known: dict[str, None] = {}
        # A pattern or a password may hold a quote or a space, which any JSON text or form escapes.
        self._finds_any_character = bool(self._patterns)
        self._redactions: dict[str, str] = {}  # by secret
        self._secrets: dict[str, str] = {}  # by redaction
        self._taken: set[int] = set()
        self._clean: set[str] = set()

    @property
    def credentials_known(self) -> int:
        return len(self._known)

    def learn(self, credentials: Iterable[str]) -> None:
        """Remove these wherever they show from now on."""
        for secret in credentials:
            if secret and secret not in self._known and looks_secret(secret) and REDACTION_PREFIX not in secret:
                self._known[secret] = None
                if _UNDECODED.search(secret):  # some clients send a header as Latin-1
                    self._known[_UNDECODED.sub(lambda byte: chr(ord(byte[0]) - 0xDC00), secret)] = None
                self._finds_any_character |= _OFTEN_ESCAPED.search(secret) is not None
                self._clean.clear()

    def has_removed(self, counts: Callable[[str], bool]) -> bool:
        return any(map(counts, self._redactions))

    def secret_of(self, redaction: str) -> str | None:
        """None for a redaction that this redactor did not make."""
        return self._secrets.get(redaction)

    def reserve_numbers(self, text: str) -> None:
        """Keep new secrets from taking the number of a redaction that is already in use."""
        self._taken.update(map(int, REDACTION.findall(text)))

    def text(self, text: str) -> str:
        if text in self._clean:
            return text
        if spans := self._all_spans(text):
            return splice(text, spans)
        if len(text) >= _SMALLEST_DOCUMENT and (document := self._encoded_document(text)):
            return document
        self._clean.add(text)
        return text

    def _has_secret_among(self, names: Collection[str]) -> bool:
        """Quicker than `text` for many short texts."""
        is_suspect = self._is_suspect("\n".join(names)) or max(map(len, names)) >= _SMALLEST_DOCUMENT
        if is_suspect and any(self.text(name) is not name for name in names):
            return True
        self._clean.update(names)
        return False

    def _is_suspect(self, text: str) -> bool:
        """A quick check that most text fails, and that any text with a span to remove passes."""
        if self._finds_any_character:
            return True
        for secret in self._known:
            if secret in text:
                return True
        return _short_text_has_clue(text) if len(text) < 200 else _has_clue(text)

    def _encoded_document(self, text: str) -> str | None:
        """`text` without its secrets if it is a text file in base64 that holds any, since anyone can decode it."""
        start = _BASE64_START.match(text) if len(text) < _LARGEST_DOCUMENT else None
        if not start:
            return None
        try:
            # Media fails on its first bytes. Unlike `bytes.decode`, this call lets them end inside a character.
            if head := _BASE64_HEAD.match(text, start.end()):
                codecs.utf_8_decode(base64.b64decode(head[0], b"-_"))
            plain = base64.b64decode(text[len(start[1]) :], b"-_").decode()
        except ValueError:
            return None
        spans = self._all_spans(plain)
        return start[1] + base64.b64encode(splice(plain, spans).encode()).decode() if spans else None

    def spans(self, text: str) -> list[Span]:
        """Where the secrets in `text` are, in order and apart, with the redaction for each.

        Names are not read, so this suits the text of a whole cassette, whose fields are judged in their own place.
        """
        return self._all_spans(text, reads_names=False)

    def _all_spans(self, text: str, *, reads_names: bool = True) -> list[Span]:
        if not self._is_suspect(text):
            return []
        if is_base64(text):
            found = [escapes.Found(*at, text[slice(*at)]) for at in [*self._known_in(text), *shapes_at_start(text)]]
        else:
            found = escapes.search(
                text, partial(self._in_plain_sight, reads_names), with_spaces=self._finds_any_character
            )
        return self._numbered(found, text)

    def _numbered(self, found: list[escapes.Found], text: str) -> list[Span]:
        if REDACTION_PREFIX in text:
            self.reserve_numbers(text)
            found = _outside_redactions(found, text)
        return [(one.start, one.end, self._redaction(one.value)) for one in escapes.joined(found, text)]

    def _in_plain_sight(self, reads_names: bool, text: str) -> list[tuple[int, int]]:
        found = []
        if _has_clue(text):
            for start, end in [*(named_credentials(text) if reads_names else ()), *passwords_in_links(text)]:
                if not self._judge.is_handle(value := unquote(text[start:end])):
                    self.learn([value, text[start:end]])
                    found.append((start, end))
            found += shapes_in(text)
        found += self._known_in(text)
        return found + [match.span() for pattern in self._patterns for match in pattern.finditer(text) if match[0]]

    def _known_in(self, text: str) -> list[tuple[int, int]]:
        return [place for secret in self._known if secret in text for place in _places_of(secret, text)]

    def _redaction(self, secret: str) -> str:
        if placeholder := placeholder_of(secret):  # a token that replay gave has come back
            self.reserve_numbers(placeholder)
            return placeholder
        if secret not in self._redactions:
            number = len(self._redactions) + 1
            while number in self._taken:
                number += 1
            self._taken.add(number)
            self._redactions[secret] = redaction = f"{REDACTION_PREFIX}{number}__"
            self._secrets[redaction] = secret
        return self._redactions[secret]

    def _bytes(self, content: bytes) -> bytes:
        if content.startswith(escapes.SIGNATURES):
            changed = escapes.with_files_changed(content, self._file)
            if changed is not content:
                return changed
        return self._file(content)

    def _file(self, content: bytes) -> bytes:
        if encoding := _text_encoding(content):
            text = content.decode(encoding)
            self.learn(login_tokens(text))
            if spans := self._all_spans(text):
                content = splice(text, spans).encode(encoding)
        else:
            if len(content) < _LARGEST_MESSAGE:  # as of protobuf
                text = content.decode("latin-1")
                self.learn(text[start:end] for start, end in shapes_in(text))
            if self._patterns and not _MEDIA_SIGNATURE.match(content):
                text = _READABLE_RUN.sub(self._without_matches, content.decode("utf-8", "surrogateescape"))
                content = text.encode("utf-8", "surrogateescape")
        for secret in self._known:
            for spelling in (secret.encode(errors="replace"), quote(secret, safe="", errors="replace").encode()):
                if spelling in content:
                    content = content.replace(spelling, self._redaction(secret).encode())
        return content

    def _without_matches(self, run: re.Match[str]) -> str:
        """A readable run of a binary message. Such a message counts its bytes, so a short placeholder is padded."""
        text = run[0]
        found = [
            escapes.Found(*match.span(), match[0])
            for pattern in self._patterns
            for match in pattern.finditer(text)
            if len(match[0]) >= _SHORTEST_BINARY_MATCH and not match[0].isdigit()
        ]
        spans = self._numbered(found, text)
        return splice(text, [(start, end, new.ljust(len(text[start:end].encode()))) for start, end, new in spans])


def _text_encoding(content: bytes) -> str | None:
    """None for bytes that are no text."""
    if content.startswith(codecs.BOM_UTF16_LE):  # as Windows tools write it
        encoding = "utf-16-le"
    elif b"\0" in (content[:1024] if len(content) < 2**20 else content):
        return None
    else:
        encoding = "utf-8"
    try:
        content.decode(encoding)
    except UnicodeDecodeError:
        return "latin-1" if encoding == "utf-8" else None
    return encoding


def _places_of(secret: str, text: str) -> list[tuple[int, int]]:
    """A short credential counts only as a whole word."""
    places, start = [], text.find(secret)
    while start >= 0:
        end = start + len(secret)
        is_found = len(secret) >= 16 or not (text[start - 1 : start].isalnum() or text[end : end + 1].isalnum())
        if is_found:
            places.append((start, end))
        start = text.find(secret, end if is_found else start + 1)
    return places


def _outside_redactions(found: list[escapes.Found], text: str) -> list[escapes.Found]:
    done = [(-1, -1), *(redaction.span() for redaction in REDACTION.finditer(text))]
    return [one for one in found if one.end > done[bisect_right(done, (one.start, len(text))) - 1][1]]
