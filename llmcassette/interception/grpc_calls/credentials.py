"""Call credentials, which gRPC's core fetches on a thread of its own once a call is on its way.

They are no part of the request that the route saw. So here the block learns them, to redact them wherever they show,
and a placeholder among them is kept on this machine. A replayed call never asks for them.
"""

import os
from contextlib import nullcontext
from typing import Any, NamedTuple
from weakref import WeakSet, ref

from llmcassette.base.errors import CassetteError
from llmcassette.base.exchange import WireRequest
from llmcassette.base.headers import merged
from llmcassette.interception import dispatch
from llmcassette.interception.grpc_calls.messages import cygrpc
from llmcassette.interception.patching import wrap
from llmcassette.recorder.placeholders import placeholder_error, unrecorded_placeholder_error
from llmcassette.recorder.scope import Scope


class _Sent(NamedTuple):
    url: str
    scope: "ref[Scope] | None"
    is_recorded: bool


# The core tells a plugin only the method that it is asked for, so these go by method.
_last_sent: dict[str, _Sent] = {}
_senders: dict[str, WeakSet[Scope]] = {}


def expect(method: str, url: str, scope: Scope | None, *, is_recorded: bool) -> None:
    """Call it before a call goes out."""
    _last_sent[method] = _Sent(url, ref(scope) if scope else None, is_recorded)
    if scope:
        _senders.setdefault(method, WeakSet()).add(scope)


def patch(plugins: Any) -> None:
    wrap(plugins._Plugin, "__call__", _around_plugin)


def _around_plugin(original: Any) -> Any:
    def fetch(plugin: Any, service_url: bytes, method_name: bytes, callback: Any) -> None:
        method = f"/{os.fsdecode(service_url).rpartition('/')[2]}/{os.fsdecode(method_name)}"
        if (sent := _last_sent.get(method)) is None:
            original(plugin, service_url, method_name, callback)
            return
        scope = sent.scope() if sent.scope else None

        def checked(metadata: Any, code: Any, details: bytes | None) -> None:
            wire = WireRequest("POST", sent.url, merged(metadata or ()))
            for sender in list(_senders.get(method, ())):
                sender.learn_credentials(wire)
            if (problem := _objection(wire, sent, scope)) is None:
                callback(metadata, code, details)
                return
            if scope:
                scope.refuse(problem)
            callback(None, cygrpc.StatusCode.internal, str(problem).encode())

        # How one machine gets its token is no part of a test, and replay would not ask for it.
        is_live = sent.is_recorded or (scope and (scope.mode.sends or scope.passes(sent.url)))
        with dispatch.FlagOn(dispatch.is_sending) if is_live else nullcontext():
            original(plugin, service_url, method_name, checked)

    return fetch


def _objection(wire: WireRequest, sent: _Sent, scope: Scope | None) -> CassetteError | None:
    if sent.is_recorded:
        return placeholder_error(
            wire, lambda found: False, lambda: "In mode `record` the application gets the real one."
        )
    return unrecorded_placeholder_error(wire, is_passthrough=bool(scope and scope.passes(sent.url)))
