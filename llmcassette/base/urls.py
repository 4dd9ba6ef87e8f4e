"""The few questions that are asked of a URL."""

import ipaddress
from collections.abc import Iterable
from fnmatch import fnmatchcase
from functools import lru_cache
from urllib.parse import urlsplit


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
    return bool(globs) and host_matches(*host_and_port(url), globs)


def host_matches(host: str, port: int | None, globs: Iterable[str]) -> bool:
    """Whether any `host` or `host:port` glob covers the address."""
    host = host.lower()
    spellings = [host, f"{host}:{port}", f"[{host}]", f"[{host}]:{port}"]
    return any(glob.lower() == name or fnmatchcase(name, glob.lower()) for glob in globs for name in spellings)


def target_like(target: str, url: str) -> str:
    """`url` in the form that `target` has in a request's first line: whole for a proxy, or else from the path on."""
    return "/" + url.split("/", 3)[3] if target.startswith("/") else url
