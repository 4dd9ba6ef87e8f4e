"""What replay gives in place of a secret: a numbered placeholder, or for a JSON Web Token a well-formed dead one."""

import base64
import json
import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from llmcassette.base.bodies import too_deep
from llmcassette.base.exchange import Response, StoredToken
from llmcassette.base.streams import Stream
from llmcassette.redaction.secrets import REDACTION, REDACTION_PREFIX

# A dead token's signature spells this, and then the number of its placeholder.
_SIGNED = b"llmcassette-stand-in-"
DEAD_SIGNATURE = base64.urlsafe_b64encode(_SIGNED).decode()
_STAND_IN = re.compile(f"{REDACTION.pattern}|{DEAD_SIGNATURE}".encode())
_TIMES = ("iat", "nbf", "exp", "auth_time")
_DEEPEST_CLAIMS = 20


def stand_ins_in(content: bytes) -> set[str]:
    # Looking for fixed text first is many times quicker on a large body.
    if REDACTION_PREFIX.encode() not in content and DEAD_SIGNATURE.encode() not in content:
        return set()
    return {found[0].decode() for found in _STAND_IN.finditer(content)}


def stored_token(secret: str, now: float) -> StoredToken | None:
    """All but the signature, with times counted from `now`. None if `secret` is no JSON Web Token."""
    try:
        header, claims = (json.loads(_decoded(part)) for part in secret.split(".")[:-1])
    except (ValueError, RecursionError):
        return None
    if not isinstance(header, dict) or not isinstance(claims, dict) or too_deep([header, claims], _DEEPEST_CLAIMS):
        return None
    return StoredToken(header=header, claims=_shifted(claims, -int(now)))


def dead_token(placeholder: str, token: StoredToken, now: float) -> str:
    """A token that any library decodes and no server accepts."""
    parts = [token["header"], _shifted(token["claims"], int(now))]
    encoded = [json.dumps(part, separators=(",", ":")).encode() for part in parts]
    signature = _SIGNED + placeholder.removeprefix(REDACTION_PREFIX).rstrip("_").zfill(11).encode()
    return ".".join(base64.urlsafe_b64encode(part).decode().rstrip("=") for part in [*encoded, signature])


def placeholder_of(text: str) -> str | None:
    """The placeholder that a dead token was made for. None if `text` is no such token."""
    signature = text.rpartition(".")[2]
    if not signature.startswith(DEAD_SIGNATURE):
        return None
    try:
        return f"{REDACTION_PREFIX}{int(_decoded(signature).removeprefix(_SIGNED))}__"
    except ValueError:
        return None


def lasting_claims(token: StoredToken) -> dict[str, Any]:
    """Without the values that differ each time that it is issued."""
    return {name: None if name in (*_TIMES, "jti") else value for name, value in token["claims"].items()}


def with_replaced(response: Response, by_placeholder: Mapping[str, str]) -> Response:
    """The new values must need no escaping, in JSON or in a URL."""

    def replaced(node: Any) -> Any:
        if isinstance(node, str):
            return REDACTION.sub(lambda found: by_placeholder.get(found[0], found[0]), node)
        if isinstance(node, bytes):
            return replaced(node.decode("latin-1")).encode("latin-1")
        if isinstance(node, Stream):
            return Stream(node.framing, replaced(node.events))
        if isinstance(node, dict):
            return {replaced(name): replaced(child) for name, child in node.items()}
        return list(map(replaced, node)) if isinstance(node, list) else node

    return replace(response, headers=replaced(response.headers), body=replaced(response.body))


def _decoded(part: str) -> bytes:
    return base64.urlsafe_b64decode(part + "==")


def _shifted(claims: dict[str, Any], seconds: int) -> dict[str, Any]:
    return claims | {name: claims[name] + seconds for name in _TIMES if type(claims.get(name)) in (int, float)}
