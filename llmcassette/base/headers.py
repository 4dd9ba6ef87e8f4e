"""Headers as a dict by lower-case name, and back."""

from collections.abc import Iterable, Mapping


def merged(headers: Iterable[tuple[str, str]]) -> dict[str, str]:
    """A repeated header is joined with commas. Cookies can hold commas themselves, so each gets a line instead."""
    by_name: dict[str, str] = {}
    for spelling, value in headers:
        name = spelling.lower()
        joiner = "\n" if name == "set-cookie" else ", "
        by_name[name] = f"{by_name[name]}{joiner}{value}" if name in by_name else value
    return by_name


def as_pairs(headers: Mapping[str, str]) -> list[tuple[str, str]]:
    pairs = [pair for pair in headers.items() if pair[0] != "set-cookie"]
    return pairs + [("set-cookie", cookie) for cookie in headers.get("set-cookie", "").splitlines()]
