"""The few questions that are asked of a URL."""

import ipaddress
import re
from collections.abc import Iterable
from fnmatch import fnmatchcase
from functools import lru_cache
from urllib.parse import unquote, urlsplit

# A server resolves `/health/../chat` to another path. Some also take a backslash for a slash, and cut a segment at `;`.
DOT_SEGMENT = re.compile(r"[/\\]\.\.?(?:[/\\;]|$)")


@lru_cache(maxsize=1024)
def host_and_port(url: str) -> tuple[str, int]:
    parts = urlsplit(url)
    return parts.hostname or "", parts.port or (443 if parts.scheme in ("https", "wss") else 80)


@lru_cache(maxsize=1024)
def is_loopback(host: str) -> bool:
    if host == "localhost" or host.endswith(".localhost"):
        return True
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return False
    return (getattr(address, "ipv4_mapped", None) or address).is_loopback


def is_this_machine(host: str) -> bool:
    return host in ("", "0.0.0.0", "::") or is_loopback(host)


def url_matches(url: str, globs: tuple[str, ...]) -> bool:
    return bool(globs) and host_matches(*host_and_port(url), globs, urlsplit(url).path or "/")


def host_matches(host: str, port: int | None, globs: Iterable[str], path: str = "") -> bool:
    """Whether any `host` or `host:port` glob covers the address. One that goes on with a path must cover `path` too."""
    host = host.lower()
    spellings = [host, f"{host}:{port}", f"[{host}]", f"[{host}]:{port}"]
    hosts = hosts_in(glob for glob in globs if "/" not in glob or _path_matches(path, glob[glob.index("/") :]))
    return any(glob == name or fnmatchcase(name, glob) for glob in hosts for name in spellings)


def hosts_in(globs: Iterable[str]) -> tuple[str, ...]:
    """Each glob without its path."""
    return tuple(glob.partition("/")[0].lower() for glob in globs)


def _path_matches(path: str, glob: str) -> bool:
    return not DOT_SEGMENT.search(unquote(unquote(path))) and fnmatchcase(_unescaped(path), _unescaped(glob))


def _unescaped(path: str) -> str:
    """Clients differ in what they escape. An escaped slash stays so, since it does not end a segment."""
    return "/".join(unquote(segment).replace("/", "%2F") for segment in path.split("/"))


def target_like(target: str, url: str) -> str:
    """`url` in the form that `target` has in a request's first line: whole for a proxy, or else from the path on."""
    return "/" + url.split("/", 3)[3] if target.startswith("/") else url
