"""Headers as a dict by lower-case name, and back."""

from collections.abc import Iterable, Mapping


def header_text(raw: bytes) -> str:
    """The one reading of a header's bytes, whichever library carried them. `header_bytes` gives them back."""
    return raw.decode("utf-8", "surrogateescape")


def header_bytes(text: str) -> bytes:
    return text.encode("utf-8", "surrogateescape")


class _Merged(dict[str, str]):
    spellings: dict[str, str]  # for the hooks of a vcrpy suite, which compare names as they were written


def merged(headers: Iterable[tuple[str | bytes, str | bytes]]) -> dict[str, str]:
    """Give the bytes on the wire, or text that is read as `header_text` reads them.

    A repeated header is joined with commas. Cookies can hold commas themselves, so each gets a line instead.
    """
    by_name = _Merged()
    by_name.spellings = {}
    for raw_name, raw_value in headers:
        spelling = header_text(raw_name) if isinstance(raw_name, bytes) else raw_name
        value = header_text(raw_value) if isinstance(raw_value, bytes) else raw_value
        name = spelling.lower()
        by_name.spellings[name] = spelling
        joiner = "\n" if name == "set-cookie" else ", "
        by_name[name] = f"{by_name[name]}{joiner}{value}" if name in by_name else value
    return by_name


def as_pairs(headers: Mapping[str, str]) -> list[tuple[str, str]]:
    pairs = [pair for pair in headers.items() if pair[0] != "set-cookie"]
    return pairs + [("set-cookie", cookie) for cookie in headers.get("set-cookie", "").splitlines()]


def as_spelled(headers: Mapping[str, str]) -> list[tuple[str, str]]:
    """With each name as its sender wrote it, where that is known."""
    spellings = headers.spellings if isinstance(headers, _Merged) else {}
    return [(spellings.get(name, name), value) for name, value in as_pairs(headers)]
