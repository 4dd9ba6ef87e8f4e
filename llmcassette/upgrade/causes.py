"""Tells a model that answers worse from one that was never asked, or would not take the request."""

from llmcassette.base.errors import CassetteError
from llmcassette.base.exchange import CONNECT_FAILURES, Exchange, Response
from llmcassette.base.placeholder import missing_key
from llmcassette.base.urls import host_and_port
from llmcassette.comparison.differences import shorten
from llmcassette.providers.json_lookup import text_at
from llmcassette.upgrade.job import Cause

_LONGEST = 400
_NO_ACCESS = (401, 403)
REJECTIONS = (400, 404, 410, 413, 422)


def of_refusal(problem: CassetteError) -> Cause:
    return Cause(" ".join(str(problem).split()))


def of_failure(message: str) -> Cause | None:
    variable = missing_key(message)
    return Cause(f"{variable} is not set, and live calls need it.", is_final=True) if variable else None


def of_answers(live: list[Exchange], recorded: list[Exchange], model: str) -> Cause | None:
    """An error that the recording has too is what the test is about. One that a retry got past is none."""
    expected = {(one.response.status, one.response.ending) for one in recorded}
    for exchange in {one.key: one for one in live}.values():
        response = exchange.response
        if (response.status, response.ending) in expected:
            continue
        if response.ending in CONNECT_FAILURES:
            host, port = host_and_port(exchange.request.url)
            return Cause(f"{host}:{port} cannot be reached: {response.error}")
        if response.status in REJECTIONS:
            return Cause(f"{model} answers {response.status}: {_message(response)}", is_rejection=True)
        if response.status in (*_NO_ACCESS, 429):
            message = f"The provider answers {response.status} for {model}: {_message(response)}"
            return Cause(message, is_final=response.status in _NO_ACCESS)
    return None


def _message(response: Response) -> str:
    body = response.body[0] if isinstance(response.body, list) and response.body else response.body
    texts = (text_at(body, *path) for path in (("error", "message"), ("error",), ("message",), ("detail",)))
    return shorten(" ".join(next(filter(None, texts), str(body or "no message")).split()), _LONGEST)
