"""AWS and Google credentials: placeholders during replay, and a search for the real ones that is never recorded."""

import copy
import os
from collections.abc import Callable
from functools import cache, partial
from importlib import import_module
from typing import Any

from llmcassette.base.api_keys import PLACEHOLDER
from llmcassette.interception import dispatch
from llmcassette.interception.patching import wrap


def _unrecorded(original: Any) -> Any:
    """How one machine gets its credentials is no part of a test, and the answers are secret."""

    def fetch(*args: Any, **kwargs: Any) -> Any:
        scope = dispatch.current_scope()
        if scope is None or not scope.mode.sends:
            return original(*args, **kwargs)
        with dispatch.FlagOn(dispatch.is_sending):
            return original(*args, **kwargs)

    return fetch


def patch_aws_search(credentials: Any) -> None:
    def around_search(original: Any) -> Any:
        search = _unrecorded(original)

        def load_credentials(resolver: Any) -> Any:
            keys_come_first = os.environ.get("AWS_ACCESS_KEY_ID") and any(
                provider.METHOD == "env" for provider in resolver.providers[:1]
            )
            if keys_come_first or dispatch.offline_scope() is None:
                return search(resolver)
            return _deferred_class(credentials.Credentials)(cache(partial(search, resolver)))

        return load_credentials

    def around_use(original: Any) -> Any:
        def get_frozen_credentials(expiring: Any) -> Any:
            return _aws_placeholder().get_frozen_credentials() if dispatch.offline_scope() else original(expiring)

        return get_frozen_credentials

    wrap(credentials.CredentialResolver, "load_credentials", around_search)
    wrap(credentials.RefreshableCredentials, "get_frozen_credentials", around_use)
    for kind in (credentials.RefreshableCredentials, *credentials.RefreshableCredentials.__subclasses__()):
        wrap(kind, "_refresh", _unrecorded)


def _aws_placeholder() -> Any:
    return import_module("botocore.credentials").Credentials(PLACEHOLDER, PLACEHOLDER)


@cache
def _deferred_class(base: Any) -> Any:
    class DeferredCredentials(base):  # type: ignore[misc]
        """boto3 keeps its credentials for the whole process, so these become the real ones when a call is live."""

        def __init__(self, search: Callable[[], Any]) -> None:
            self._search = search

        def __getattr__(self, name: str) -> Any:
            if name not in ("access_key", "secret_key", "token", "method", "account_id"):
                raise AttributeError(name)
            return getattr(self._current(), name)

        def get_frozen_credentials(self) -> Any:
            return self._current().get_frozen_credentials()

        def _current(self) -> Any:
            if dispatch.offline_scope():
                return _aws_placeholder()
            if (found := self._search()) is None:
                raise import_module("botocore.exceptions").NoCredentialsError
            return found

    return DeferredCredentials


def patch_aws_signing(signers: Any) -> None:
    """A `passthrough` host gets real credentials, and a client that was built with none gets the placeholder."""

    def around(original: Any) -> Any:
        def sign(signer: Any, operation_name: str, request: Any, *args: Any, **kwargs: Any) -> Any:
            scope = dispatch.offline_scope()
            if scope and scope.passes(request.url) and not scope.mutes(request.url):
                with dispatch.FlagOn(dispatch.is_let_through):
                    return original(signer, operation_name, request, *args, **kwargs)
            if scope and signer._credentials is None:
                signer = copy.copy(signer)
                signer._credentials = _aws_placeholder()
            return original(signer, operation_name, request, *args, **kwargs)

        return sign

    wrap(signers.RequestSigner, "sign", around)


def patch_google(default: Any) -> None:
    """The metadata server is the last place where google-auth looks, so credentials in a file still count."""

    def around(original: Any) -> Any:
        def from_metadata_server(*args: Any, **kwargs: Any) -> Any:
            if dispatch.offline_scope() is None:
                return original(*args, **kwargs)
            return _google_placeholder_class()(), PLACEHOLDER

        return from_metadata_server

    wrap(default, "_get_gce_credentials", around)


def patch_google_metadata(metadata: Any) -> None:
    for name in ("ping", "get"):
        wrap(metadata, name, _unrecorded)


@cache
def _google_placeholder_class() -> Any:
    base: Any = import_module("google.auth.credentials").Credentials

    class PlaceholderCredentials(base):  # type: ignore[misc]
        def refresh(self, request: Any) -> None:
            self.token = PLACEHOLDER

    return PlaceholderCredentials
