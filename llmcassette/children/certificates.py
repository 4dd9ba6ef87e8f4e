"""The certificate authority that lets the server read a child's HTTPS. Its key exists only in this process's memory."""

import hashlib
import os
import ssl
from collections.abc import Mapping
from functools import cache, lru_cache, partial
from pathlib import Path

import certifi
import trustme

from llmcassette.children.variables import CA_VARIABLES, NODE_ROOTS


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
    bundle_with = cache(partial(_bundle, authority))
    usual = _file_in(env, "SSL_CERT_FILE") or _system_roots()
    # Node adds its variable to the usual roots. The others replace them.
    return {name: bundle_with(_file_in(env, name) or ("" if name == NODE_ROOTS else usual)) for name in CA_VARIABLES}


def _file_in(env: Mapping[str, str], name: str) -> str:
    return env[name] if os.path.isfile(env.get(name, "")) else ""


def _system_roots() -> str:
    """macOS and Windows keep theirs in no file."""
    return ssl.get_default_verify_paths().cafile or certifi.where()


def _bundle(authority: Path, roots: str) -> str:
    content = authority.read_bytes() + (Path(roots).read_bytes() if roots else b"")
    bundle = authority.with_name(f"bundle-{hashlib.sha256(content).hexdigest()[:16]}.pem")
    if not bundle.exists():  # or else a child may be reading it
        bundle.write_bytes(content)
    return str(bundle)
