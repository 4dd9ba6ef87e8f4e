"""The exchanges here are data: nothing is sent."""

import pytest

from llmcassette.base.exchange import Exchange, Request, Response
from llmcassette.base.websockets import FRAMES, WEBSOCKET, Turn
from llmcassette.evals.spending import Budget
from tests.support import answers
from tests.support.apps import GPT, user


def exchange(model=GPT, host="models.invalid", status=200, ending=None, **changes):
    body = {"model": model, "messages": user("Hi")}
    response = Response(status, body=answers.chat(body, "Hello")[0] | changes, ending=ending)
    return Exchange(Request("POST", f"http://{host}/v1/chat/completions", body=body), response)


@pytest.mark.parametrize(
    ("unpriced", "cause"), [(exchange("home-made"), "no price"), (exchange(usage=None), "no usage")]
)
def test_a_remote_model_that_cannot_be_priced_is_stopped(tmp_path, unpriced, cause):
    budget = Budget(1, tmp_path)
    assert budget.refusal(unpriced.request) is None
    budget.charge(unpriced)
    assert cause in str(budget.refusal(unpriced.request))
    assert budget.refusal(exchange("gpt-4o-mini").request) is None


@pytest.mark.parametrize(
    "harmless", [exchange("home-made", "127.0.0.1"), exchange(status=500), exchange(usage=None, ending="abandoned")]
)
def test_a_local_model_an_error_or_an_abandoned_stream_stops_nothing(tmp_path, harmless):
    budget = Budget(1, tmp_path)
    budget.charge(harmless)
    assert budget.refusal(harmless.request) is None


def test_a_spent_budget_refuses_only_model_calls(tmp_path):
    budget = Budget(0, tmp_path)
    assert "is spent" in str(budget.refusal(exchange().request))
    assert budget.refusal(Request("GET", "http://127.0.0.1/health")) is None


def test_a_background_response_is_not_taken_for_free(tmp_path):
    asked = Request(
        "POST", "http://models.invalid/v1/responses", body={"model": GPT, "input": "Hi", "background": True}
    )
    budget = Budget(1, tmp_path)
    budget.charge(Exchange(asked, Response(200, body={"id": "resp_1", "status": "queued"})))
    assert "only later" in str(budget.refusal(asked))


def test_a_socket_that_is_billed_by_time_is_not_taken_for_free(tmp_path):
    url = "wss://models.invalid/ws/google.ai.generativelanguage.v1alpha.GenerativeService.BidiGenerateMusic"
    asked = Request(WEBSOCKET, url, body={FRAMES: [{"setup": {"model": "models/lyria-realtime-exp"}}]})
    budget = Budget(1, tmp_path)
    budget.charge(Exchange(asked, Response(101, turn=Turn())))
    assert "billed by time" in str(budget.refusal(asked))
