"""A JSON Web Token is stored as a placeholder and its claims, and `diff` compares those."""

from llmcassette.base.exchange import Exchange, Request, Response
from tests.support.building import found


def login(**claims):
    response = Response(200, body={"session": "__REDACTED_1__"})
    response.tokens = {"__REDACTED_1__": {"header": {"alg": "HS256"}, "claims": claims}}
    return [Exchange(Request("POST", "https://shop.example/login", body={"user": "ann"}), response)]


def test_another_claim_is_behaviour():
    assert found(login(role="admin"), login(role="guest")) == [("behaviour", "token claim role")]


def test_what_differs_each_time_that_a_token_is_issued_is_no_change():
    assert found(login(role="admin", exp=60, jti="a"), login(role="admin", exp=59, jti="b")) == []
