"""Which request headers can change the answer. Only those are stored, and each stored one is part of the key."""

import re
from collections.abc import Mapping
from fnmatch import fnmatchcase
from functools import lru_cache

from llmcassette.providers.fields import API_HEADERS
from llmcassette.providers.key_rules import arn_without_account

# Every gateway has names of its own, such as `x-portkey-config` or `azureml-model-deployment`, so these go by word.
_GATEWAY_HEADER = re.compile(
    r"(?:^|[-_])(?:v?models?|deployment|providers?|config|preset|variant|adapter|fallbacks?|routing|virtual-key)(?:[-_]|$)"
    r"|^(?:x-litellm-tags|x-bt-endpoint-name|extra-parameters|x-amzn-sagemaker-(?:inference-component|custom-attributes))$"
)
# These only label a call for someone's dashboard, whatever words follow.
_LABEL_HEADER = re.compile(r"x-stainless-|x-fern-|helicone-property-|x-datadog-|sec-ch-|x-(?:client|device)-")
# A model's API takes its format from the body, so these count only for other requests.
_HTTP_HEADERS = frozenset(
    "accept accept-language range if-match if-none-match if-modified-since if-unmodified-since if-range".split()
)
_NO_PREFERENCE = ("*/*", "*", "")


def headers_that_count(headers: Mapping[str, str], more: tuple[str, ...], *, is_model_call: bool) -> dict[str, str]:
    """`more` are the names and globs of `match_headers`."""
    return {
        name: headers[name]
        for name in sorted(_names_that_count(tuple(headers), more, is_model_call))
        if not (name.startswith("accept") and headers[name].strip() in _NO_PREFERENCE)
    }


@lru_cache(maxsize=256)
def _names_that_count(names: tuple[str, ...], more: tuple[str, ...], is_model_call: bool) -> list[str]:
    return [
        name
        for name in names
        if name in API_HEADERS
        or (name in _HTTP_HEADERS and not is_model_call)
        or (_GATEWAY_HEADER.search(name) and not _LABEL_HEADER.match(name))
        or any(fnmatchcase(name, glob.lower()) for glob in more)
    ]


def canonical_value(name: str, value: str) -> str:
    if name.endswith("-beta"):
        return ",".join(sorted({part.strip() for part in value.split(",")}))
    if name in ("accept", "accept-language"):
        return "".join(value.lower().split())
    return arn_without_account(value)
