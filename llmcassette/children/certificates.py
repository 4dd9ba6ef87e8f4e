"""The certificate authority that lets the server read a child's HTTPS. Its key exists only in this process's memory."""

import hashlib
import os
import re
import ssl
from collections.abc import Mapping
from functools import cache, lru_cache
from itertools import chain
from pathlib import Path

import certifi
import trustme

from llmcassette.children.variables import CA_VARIABLES, NODE_ROOTS

_CERTIFICATE = re.compile(rb"-----BEGIN [A-Z ]*CERTIFICATE-----[^-]*-----END [A-Z ]*CERTIFICATE-----")


@cache
def _authority() -> trustme.CA:
    return trustme.CA(organization_name="llmcassette")


@lru_cache(maxsize=256)
def context_for(host: str) -> ssl.SSLContext:
    """With a certificate for the name that the client asks for, or for `host` if it asks for none."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.set_alpn_protocols(["http/1.1"])
    context.sni_callback = _choose_by_name
    _authority().issue_cert(host, "127.0.0.1", "::1").configure_cert(context)
    return context


def _choose_by_name(connection: ssl.SSLSocket | ssl.SSLObject, name: str | None, _: object) -> None:
    if name:
        connection.context = context_for(name)


def write_authority(folder: Path) -> Path:
    (file := folder / "authority.pem").write_bytes(_authority().cert_pem.bytes())
    return file


def write_bundles(authority: Path, env: Mapping[str, str]) -> dict[str, str]:
    """For each variable, a file beside `authority` that adds it to what the variable held before."""
    usual = (env.get("SSL_CERT_FILE") or _system_roots(), *env.get("SSL_CERT_DIR", "").split(os.pathsep))
    sources = {name: (env[name],) if os.path.exists(env.get(name, "")) else usual for name in CA_VARIABLES}
    sources |= {"SSL_CERT_FILE": usual, NODE_ROOTS: (env.get(NODE_ROOTS, ""),)}  # Node adds its own to the usual
    bundles = {paths: _write_bundle(authority, paths, _changed_at(paths)) for paths in set(sources.values())}
    return {name: bundles[paths] for name, paths in sources.items()}


def _system_roots() -> str:
    """macOS and Windows keep theirs in no file."""
    file = ssl.get_default_verify_paths().openssl_cafile
    return file if os.path.isfile(file) else certifi.where()


def _changed_at(paths: tuple[str, ...]) -> tuple[int, ...]:
    return tuple(os.stat(path).st_mtime_ns for path in paths if os.path.exists(path))


@lru_cache(maxsize=64)
def _write_bundle(authority: Path, sources: tuple[str, ...], _changed_at: object) -> str:
    """Each source is a file or a folder. One that does not exist is passed over, as OpenSSL does."""
    if not any(sources):
        return str(authority)  # `bin/node` knows it by this name
    files = [authority]
    for source in map(Path, filter(None, sources)):
        files += sorted(source.iterdir()) if source.is_dir() else [source]
    # Only the certificates, since such a file may hold a private key too.
    found = (_CERTIFICATE.findall(file.read_bytes()) for file in files if file.is_file() and os.access(file, os.R_OK))
    content = b"\n".join(dict.fromkeys(chain.from_iterable(found))) + b"\n"
    bundle = authority.with_name(f"bundle-{hashlib.sha256(content).hexdigest()[:16]}.pem")
    if not bundle.exists():  # or else a child may be reading it
        bundle.write_bytes(content)
    return str(bundle)
