"""Working beside respx, which mocks the layer beneath the transport that we patch."""

import sys
from typing import Any

from llmcassette.interception.dispatch import is_sending


def respx_answers(request: Any) -> bool:
    """Whether an active respx route mocks `request`. If none does, respx will let it by when we send it."""
    mocks = sys.modules.get("respx.mocks")
    if mocks is None or not mocks.HTTPCoreMocker.routers or not isinstance(request, mocks.httpx.Request):
        return False
    _let_our_requests_by(mocks.HTTPCoreMocker, mocks.PassThrough)
    routes = (route for router in mocks.HTTPCoreMocker.routers for route in router.routes)
    matching = next((route for route in routes if not route.pattern or route.pattern.match(request)), None)
    return matching is not None and not matching.is_pass_through


def _let_our_requests_by(mocker: Any, pass_through: Any) -> None:
    if "handler" in vars(mocker):
        return
    handler, async_handler = mocker.handler, mocker.async_handler

    def unless_ours(original: Any) -> Any:
        def handle(request: Any) -> Any:
            if is_sending.get():
                raise pass_through("llmcassette is sending this request", request=request, origin=None)
            return original(request)

        return staticmethod(handle)

    mocker.handler, mocker.async_handler = unless_ours(handler), unless_ours(async_handler)
