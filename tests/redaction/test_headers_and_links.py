"""What is stored, replayed and checked when headers and cursors pass through a real cassette."""

import json

import pytest

from llmcassette import CassetteMiss
from llmcassette.commands.check import check
from tests.support.server import Reply

KEY, OTHER_KEY = "zq81" + "Vt5m" * 6, "hw27" + "Kp3x" * 6


@pytest.mark.parametrize(
    "headers",
    [
        lambda key: {"authorization": f"Bearer {key}"},
        lambda key: {"authorization": f"Custom {key}"},
        lambda key: {"proxy-authorization": f"Basic {key}"},
        lambda key: {"cookie": f"lang=en; sid={key[:6]}; other={key}"},
        lambda key: {"x-api-key": key[:6]},
        lambda key: {"x-portkey-virtual-key": key},
        lambda key: {"x-portkey-config": json.dumps({"targets": [{"provider": "groq", "api_key": key}]})},
        lambda key: {"x-portkey-config": json.dumps({"api_key": key[:6]})},
        lambda key: {"x-provider-auth": key},
        lambda key: {"x-upstream": f"Bearer {key}"},
        lambda key: {"referer": f"https://shop.example/?access_token={key}"},
    ],
)
def test_a_credential_in_a_stored_header_is_removed_and_any_other_replays(headers, http, record, replay, path):
    with record(match_headers=["*"]):
        http.get("/me", headers=headers(KEY))
    assert KEY[:6] not in path.read_text()
    assert check(path, None).findings == []
    with replay(match_headers=["*"]):
        assert http.get("/me", headers=headers(OTHER_KEY)).is_success


@pytest.mark.parametrize(
    "headers",
    [
        lambda choice: {"x-portkey-virtual-key": f"{choice}-production-4f2a1c"},
        lambda choice: {"x-portkey-config": json.dumps({"provider": choice, "api_key": KEY})},
        lambda choice: {"cookie": f"sid={KEY}; shop={choice}"},
        lambda choice: {"x-tenant-key": choice},
        lambda choice: {"x-auth-provider": f"{choice}-single-sign-on"},
        lambda choice: {"x-page-token": choice + KEY},
    ],
)
def test_the_rest_of_a_stored_header_tells_requests_apart(headers, http, record, replay, path):
    with record(match_headers=["*"]):
        http.get("/me", headers=headers("north"))
    assert check(path, None).findings == []
    with replay(match_headers=["*"]):
        assert http.get("/me", headers=headers("north")).is_success
    with pytest.raises(CassetteMiss), replay(match_headers=["*"]):
        http.get("/me", headers=headers("south"))


@pytest.mark.parametrize(
    "first_page", [{"pagination": {"token": KEY}}, {"next_cursor": KEY}, {"next": f"/items?token={KEY}"}]
)
def test_a_cursor_that_is_sent_back_as_a_bare_token_stays_whole(first_page, server, http, record, replay, path):
    server.script(Reply(first_page), Reply({"items": []}))
    for block in (record, replay):
        with block():
            assert http.get("/items").json() == first_page
            assert http.get("/items", params={"token": KEY}).json() == {"items": []}
    assert "REDACTED" not in path.read_text()
    assert check(path, None).findings == []


def test_a_link_with_a_signature_can_be_followed_on_replay(server, http, record, replay, path):
    server.script(Reply({"download": f"/q.pdf?sp=r&sig={KEY}%2Bk%3D"}), Reply(b"report"))
    for block in (record, replay):
        with block():
            assert http.get(http.get("/export").json()["download"]).content == b"report"
    assert KEY not in path.read_text()
    assert check(path, None).findings == []


def test_a_dummy_replays_where_a_real_credential_was_recorded(http, record, replay):
    for block, key in ((record, KEY), (replay, "test-key")):
        with block():
            assert http.post("/backups", json={"encryption_key": key}).is_success
