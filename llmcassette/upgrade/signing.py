"""A signature covers a request's URL and body, so a request with another model in it needs a new one."""

import os
import re
from dataclasses import replace
from hashlib import sha256
from importlib import import_module
from importlib.util import find_spec
from typing import Any

from llmcassette.base.errors import CassetteError
from llmcassette.base.exchange import WireRequest
from llmcassette.interception.patching import wrap

_AWS = re.compile(
    r"AWS4-HMAC-SHA256 Credential=(?P<key>[^/]+)/\d+/(?P<region>[^/]+)/(?P<service>[^/]+)/aws4_request,"
    r" ?SignedHeaders=(?P<headers>[^,]+),"
)
_SIGNATURE = re.compile(r"signature|hmac|(?:^|-)digest$|^content-md5$|^dpop$|^aws4-", re.IGNORECASE)
_SIGNED_URL = re.compile(r"[?&]([\w-]*signature)=", re.IGNORECASE)

_secrets_by_key_id: dict[str, str] = {}


def watch_botocore() -> None:
    """The application may have its credentials from anywhere, so they are noted as it signs with them."""

    def noting(original: Any) -> Any:
        def add_auth(signer: Any, request: Any) -> Any:
            if credentials := signer.credentials:
                _secrets_by_key_id[credentials.access_key] = credentials.secret_key
            return original(signer, request)

        return add_auth

    if find_spec("botocore"):
        wrap(import_module("botocore.auth").SigV4Auth, "add_auth", noting)


def signed_again(wire: WireRequest) -> WireRequest:
    """`wire` itself if it has no signature. Raises CassetteError if it has one that cannot be made anew."""
    authorization = wire.headers.get("authorization", "")
    if aws := _AWS.match(authorization):
        return _signed_for_aws(wire, aws)
    scheme = authorization.split(" ")[:-1][:1]  # a value of one word is the key itself
    if kinds := [*filter(_SIGNATURE.search, [*scheme, *wire.headers]), *_SIGNED_URL.findall(wire.url)]:
        raise _refusal(f"llmcassette cannot make that kind of signature ({kinds[0]})")
    return wire


def _signed_for_aws(wire: WireRequest, old: re.Match[str]) -> WireRequest:
    secret = _secrets_by_key_id.get(old["key"])
    if secret is None and os.environ.get("AWS_ACCESS_KEY_ID") == old["key"]:  # a child process signed it
        secret = os.environ.get("AWS_SECRET_ACCESS_KEY")
    if not find_spec("botocore"):
        raise _refusal("signing it again for AWS needs botocore. Run `pip install botocore`")
    if not secret:
        raise _refusal("its AWS secret is not known here. Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY to its own")
    headers = dict(wire.headers)
    if len(headers.get("x-amz-content-sha256", "")) == 64:
        headers["x-amz-content-sha256"] = sha256(wire.content).hexdigest()
    covered = {name: headers[name] for name in old["headers"].split(";") if name in headers}
    request = import_module("botocore.awsrequest").AWSRequest(wire.method, wire.url, covered, wire.content)
    token = covered.get("x-amz-security-token")
    credentials = import_module("botocore.credentials").Credentials(old["key"], secret, token)
    import_module("botocore.auth").SigV4Auth(credentials, old["service"], old["region"]).add_auth(request)
    return replace(wire, headers=headers | {name.lower(): value for name, value in request.headers.items()})


def _refusal(cause: str) -> CassetteError:
    return CassetteError(
        f"The request is signed, and another model needs a new signature, but {cause}. It was not sent."
    )
