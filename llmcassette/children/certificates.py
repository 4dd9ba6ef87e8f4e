"""The certificate authority that lets the server read a child's HTTPS. Its key exists only in this process's memory."""

import os
import ssl
from collections.abc import Mapping
from functools import cache, lru_cache
from pathlib import Path

import trustme

from llmcassette.children.variables import CA_VARIABLES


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


def write_bundles(folder: Path, env: Mapping[str, str]) -> tuple[Path, dict[str, str]]:
    """The authority's own file, and for each variable a file that adds it to what the variable held before."""
    ours = _authority().cert_pem.bytes()
    (own_file := folder / "authority.pem").write_bytes(ours)
    bundles = {"": own_file}
    variables = {}
    for name in CA_VARIABLES:
        # Node adds its variable to the usual roots. The others replace them.
        roots = None if name == "NODE_EXTRA_CA_CERTS" else ssl.get_default_verify_paths().cafile
        source = env[name] if os.path.isfile(env.get(name, "")) else roots or ""
        if source not in bundles:
            bundles[source] = folder / f"bundle-{len(bundles)}.pem"
            bundles[source].write_bytes(ours + Path(source).read_bytes())
        variables[name] = str(bundles[source])
    return own_file, variables
