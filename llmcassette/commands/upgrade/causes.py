"""Tells a model that answers worse from one that was never asked, or would not take the request."""

from llmcassette import providers
from llmcassette.base.api_keys import missing_key
from llmcassette.base.errors import CassetteError
from llmcassette.base.exchange import CONNECT_FAILURES, Exchange, Response
from llmcassette.base.urls import host_and_port
from llmcassette.commands.upgrade.order import Cause
from llmcassette.comparison.differences import shorten
from llmcassette.providers.fields import error_message

_LONGEST = 400
_NO_ACCESS = (401, 403)
REJECTIONS = (400, 404, 410, 413, 422)
_CLOSING_REJECTIONS = (1003, 1007, 1008)  # unsupported data, invalid data, against policy

NEVER_ASKED = Cause("The test passed without a call to the new model. Perhaps the application caches its answers.")
LEFT_EARLIER_ANSWERS = Cause(
    "The test began with an earlier upgrade's answers, and then asked what a live call cannot follow on from. "
    "Run `llmcassette reject`, and then the upgrade again."
)


def of_refusal(problem: CassetteError) -> Cause:
    return Cause(" ".join(str(problem).split()))


def of_failure(error: Exception) -> Cause | None:
    """An SDK says only in words that it has no key."""
    variable = error.unset_variable if isinstance(error, CassetteError) else missing_key(str(error))
    return Cause(f"{variable} is not set, and live calls need it.", is_final=True) if variable else None


def of_answers(live: list[Exchange], recorded: list[Exchange], model: str) -> Cause | None:
    """An error that the recording has too is what the test is about. One that a retry got past is none."""
    expected = {_outcome(one.response) for one in recorded}
    for exchange in {one.key: one for one in live}.values():
        response = exchange.response
        if (error := _error_frame(exchange)) and not any(map(_error_frame, recorded)):
            return Cause(f"{model} sends an error: {shorten(error, _LONGEST)}", is_rejection=True)
        if _outcome(response) in expected:
            continue
        if response.ending in CONNECT_FAILURES:
            host, port = host_and_port(exchange.request.url)
            return Cause(f"{host}:{port} cannot be reached: {response.error}")
        if (code := _closing_code(response)) in _CLOSING_REJECTIONS:
            return Cause(f"{model} closes the WebSocket with {code}: {response.error}", is_rejection=True)
        if response.status in REJECTIONS:
            return Cause(f"{model} answers {response.status}: {_message(response)}", is_rejection=True)
        if response.status in (*_NO_ACCESS, 429):
            message = f"The provider answers {response.status} for {model}: {_message(response)}"
            return Cause(message, is_final=response.status in _NO_ACCESS)
    return None


def is_answer(response: Response) -> bool:
    return response.ok and _closing_code(response) not in _CLOSING_REJECTIONS


def _error_frame(exchange: Exchange) -> str:
    """A WebSocket has no status by which to reject a setting."""
    call = providers.read_call(exchange) if exchange.response.turn else None
    return str(providers.read_details(call).error or "") if call else ""


def _outcome(response: Response) -> object:
    return response.status, response.ending, _closing_code(response)


def _closing_code(response: Response) -> int | None:
    return response.turn.closing.code if response.turn and response.turn.closing else None


def _message(response: Response) -> str:
    body = response.body[0] if isinstance(response.body, list) and response.body else response.body
    return shorten(" ".join((error_message(body) or str(body or "no message")).split()), _LONGEST)
