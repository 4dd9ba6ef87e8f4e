"""Puts one model's name in place of another's, wherever a request carries it."""

import json
import os
import re
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import reduce
from hashlib import sha256
from importlib import import_module
from importlib.util import find_spec
from operator import getitem
from typing import Any
from urllib.parse import quote, unquote

from llmcassette import providers
from llmcassette.base import compression
from llmcassette.base.bodies import decode_request_body
from llmcassette.base.errors import CassetteError
from llmcassette.base.exchange import Form, Request, WireRequest
from llmcassette.base.websockets import FRAMES, Frame
from llmcassette.interception.patching import wrap
from llmcassette.matching.decoding import decode_handshake, decode_request, plain_content
from llmcassette.providers.pins import model_fields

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


_FORM_FIELD = re.compile(rb'(; name="?model"?\r\n(?:[^\r\n]+\r\n)*\r\n)([^\r\n]+)')
_QUERY_FIELD = re.compile(r"(?<![^&])((?:model|deployment)=)([^&]+)")


@dataclass(frozen=True, slots=True)
class Swap:
    old: str
    new: str

    @classmethod
    def parse(cls, text: str) -> "Swap":
        # Google's SDKs add or drop this prefix by themselves.
        names = [name.strip().removeprefix("models/") for name in text.split("=")]
        if len(names) != 2 or not all(name.isprintable() and name for name in names):
            raise CassetteError(f"Expected OLD=NEW, such as gpt-4o-2024-08-06=gpt-4.1-2025-04-14, not {text!r}.")
        if names[0] == names[1]:
            raise CassetteError("OLD and NEW are the same model. To check it again, run pytest --llm-mode=verify.")
        return cls(*names)

    @property
    def back(self) -> "Swap":
        return Swap(self.new, self.old)

    def _is_old(self, name: str) -> bool:
        """Also at the end of an ARN, a resource name or a gateway's `vendor/name`."""
        return name == self.old or name.endswith(f"/{self.old}")

    def applies_to(self, request: Request) -> bool:
        return any(map(self._is_old, models_of(request)))

    def in_name(self, name: str) -> str:
        return name.removesuffix(self.old) + self.new if self._is_old(name) else name

    def in_url(self, url: str) -> str:
        """The last part of the path that is the name, and a `model` in the query, as a WebSocket's URL has it."""
        address, mark, query = url.partition("?")
        spellings = "".join(f"(?:{re.escape(sign)}|(?i:%{ord(sign):02x}))" for sign in self.old)
        name = rf"(.*//.*(?:/|%2[Ff]))({spellings})(/.*|(?::|%3[Aa])[A-Za-z]+|)"
        if found := re.fullmatch(name, address):
            safe = "" if "%" in found[2] else ":@/" if "/" in found[2] else ":@"  # as the client would spell it
            address = found[1] + quote(self.new, safe) + found[3]
        return address + mark + _QUERY_FIELD.sub(self._in_query_field, query)

    def _in_query_field(self, field: re.Match[str]) -> str:
        name = unquote(field[2])
        return field[1] + quote(self.in_name(name), "") if self._is_old(name) else field[0]

    def in_json(self, body: Any) -> Any:
        """The prompt is left as it is, whatever it says."""
        places = [(place, name) for place, name in model_fields(body) if self._is_old(name)]
        body = deepcopy(body) if places else body
        for place, name in places:
            reduce(getitem, place[:-1], body)[place[-1]] = self.in_name(name)
        return body

    def in_frame(self, frame: Frame) -> Frame:
        if self.old.rpartition("/")[2].encode() not in frame.data:  # most are audio
            return frame
        body = {FRAMES: [decode_request_body("", frame.data)]}
        swapped = self.in_json(body)
        return frame if swapped is body else Frame(frame.opcode, json.dumps(swapped[FRAMES][0]).encode())

    def on_handshake(self, wire: WireRequest) -> WireRequest:
        url = self._url_of(decode_handshake(wire, ()))
        swapped = replace(wire, url=url)
        if url != wire.url and signed_again(swapped) is not swapped:
            raise CassetteError(
                "This WebSocket's handshake is signed, so it cannot name another model. It was not sent."
            )
        return swapped

    def in_request(self, request: Request) -> Request:
        if not self.applies_to(request):
            return request
        return replace(request, url=self._url_of(request), body=self.in_json(request.body))

    def _url_of(self, request: Request) -> str:
        is_in_url = self._is_old(dict(providers.named_models(request)).get("url", ""))
        return self.in_url(request.url) if is_in_url else request.url

    def on_wire(self, wire: WireRequest) -> WireRequest:
        """What the client would have sent for the new model. Raises CassetteError if that cannot be made."""
        request = decode_request(wire)
        wanted = self.in_request(request)
        content = wire.content if wanted.body == request.body else self._content(wire, wanted.body)
        length = {"content-length": str(len(content))} if "content-length" in wire.headers else {}
        swapped = replace(wire, url=wanted.url, content=content, headers=wire.headers | length)
        if models_of(decode_request(swapped)) != list(map(self.in_name, models_of(request))):
            raise CassetteError(f"{self.new} cannot be put in place of {self.old} in this request, so it was not sent.")
        return signed_again(swapped)

    def _content(self, wire: WireRequest, body: Any) -> bytes:
        plain, _ = plain_content(wire)
        if isinstance(body, Form):
            content = _FORM_FIELD.sub(self._in_form_field, plain)
        else:
            content = json.dumps(body, separators=(",", ":")).encode()
        # aiohttp has set the header, but compresses only as it sends.
        return content if plain == wire.content else compression.encoded(content, wire.headers["content-encoding"])

    def _in_form_field(self, field: re.Match[bytes]) -> bytes:
        return field[1] + self.in_name(field[2].decode(errors="surrogateescape")).encode(errors="surrogateescape")


def models_of(request: Request) -> list[str]:
    """A server that has the model in the URL, as Azure has, takes no notice of the one in the body."""
    named = providers.named_models(request)
    return [name for place, name in named if place != "model" or named[0][0] != "url"]
