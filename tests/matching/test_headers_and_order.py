"""Request headers that pick the answer, and the order of a schema's properties."""

import json

import pytest
import yaml

from llmcassette import CassetteMiss, load
from tests.support.apps import GPT, ask, user
from tests.support.server import Reply


def schema(*names):
    return {"type": "object", "properties": {name: {"type": "string"} for name in names}}


def tool(parameters):
    return [{"type": "function", "function": {"name": "grade", "parameters": parameters}}]


PLACES = {
    "tool": lambda *names: {"tools": tool(schema(*names))},
    "nested": lambda *names: {"tools": tool({"$defs": {"Row": schema(*names)}, "items": [{"$ref": "#/$defs/Row"}]})},
    "format": lambda *names: {
        "response_format": {"type": "json_schema", "json_schema": {"name": "g", "schema": schema(*names)}}
    },
}


@pytest.mark.parametrize("place", PLACES.values(), ids=PLACES)
def test_another_order_of_properties_is_a_miss_that_says_so(place, gpt, record, replay):
    with record():
        ask(gpt, **place("why", "mark"))
    with pytest.raises(CassetteMiss, match=r'properties: .*\[-\["why", "mark"\]-\]') as missed, replay():
        ask(gpt, **place("mark", "why"))
    assert "writes its fields in the order" in str(missed.value)


def test_the_order_of_other_keys_and_of_ignored_properties_does_not_count(gpt, record, replay):
    with record():
        ask(gpt, tools=tool(schema("why", "id", "mark")))
    reversed_outside = dict(reversed(schema("id", "why", "mark").items()))
    with replay(ignore=["tools[*].function.parameters.properties.id"]):
        assert ask(gpt, tools=tool(reversed_outside)) == "Answer 1."


def test_properties_outside_a_model_api_are_plain_data(server, http, record, replay):
    server.script(Reply({"ok": True}))
    with record():
        http.post("/pages", json=schema("b", "a"))
    with replay():
        assert http.post("/pages", json=schema("a", "b")).json() == {"ok": True}


@pytest.mark.parametrize("is_sorted", [True, False])
def test_an_import_matches_in_any_order_only_if_its_keys_were_sorted(is_sorted, http, path, replay):
    def body(*names):
        return {"model": GPT, "messages": user("Hi"), "tools": tool(schema(*names))}

    asked = {"method": "POST", "uri": "https://api.openai.com/v1/chat/completions"}
    asked["body"] = json.dumps(body("mark", "why"), sort_keys=is_sorted)
    answered = {"status": {"code": 200}, "body": {"string": "fine"}}
    path.parent.mkdir()
    path.write_text(yaml.dump({"interactions": [{"request": asked, "response": answered}]}))
    try:
        with replay():
            has_matched = http.post("/v1/chat/completions", json=body("why", "mark")).text == "fine"
    except CassetteMiss:
        has_matched = False
    assert has_matched == is_sorted


@pytest.mark.parametrize(
    "header", ["X-Portkey-Provider", "azureml-model-deployment", "Helicone-Model-Override", "x-ai-eg-model"]
)
def test_a_gateways_header_counts(header, gpt, record, replay):
    with record():
        ask(gpt, extra_headers={header: "small"})
        ask(gpt, extra_headers={header: "large"})
    with replay():
        assert [ask(gpt, extra_headers={header: size}) for size in ("large", "small")] == ["Answer 2.", "Answer 1."]
    with pytest.raises(CassetteMiss, match=header.lower()), replay():
        ask(gpt)


def test_headers_that_only_label_or_negotiate_a_model_call_do_not(gpt, record, replay):
    with record():
        ask(gpt, extra_headers={"Helicone-Property-Model": "a", "Accept": "application/json", "x-team": "a"})
    with replay():
        assert ask(gpt, extra_headers={"Helicone-Property-Model": "b", "Accept": "text/plain"}) == "Answer 1."


@pytest.mark.parametrize("header", ["Accept", "Accept-Language", "Range", "If-Match", "If-Modified-Since", "If-Range"])
def test_a_recording_without_an_http_header_does_not_match_a_request_with_it(header, server, http, record, replay):
    server.script(Reply(b"whole"))
    with record():
        http.get("/page")
    with pytest.raises(CassetteMiss, match=header.lower()), replay():
        http.get("/page", headers={header: "x"})
    with replay(ignore=[header.lower()]):
        assert http.get("/page", headers={header: "x"}).text == "whole"


@pytest.mark.parametrize("header", ["X-Amz-Target", "SOAPAction", "X-HTTP-Method-Override", "Prefer", "Destination"])
def test_a_header_that_names_the_operation_picks_the_answer(header, server, http, record, replay):
    def send(operation):
        return http.post("/", json={"Key": "a"}, headers={header: operation} if operation else {}).text

    server.script(Reply(b"read"), Reply(b"deleted"), Reply(b"plain"))
    with record():
        send("GetItem"), send("DeleteItem"), send(None)
    with replay():
        assert [send(None), send("DeleteItem"), send("GetItem")] == ["plain", "deleted", "read"]
    with pytest.raises(CassetteMiss, match="PutItem"), replay():
        send("PutItem")


def test_the_signature_of_a_copys_source_is_not_stored(server, http, record, replay, path):
    def copy(signature):
        source = f"https://tides.blob.core.windows.net/charts/a.png?sv=2024-11-04&sp=r&sig={signature}"
        return http.put("/charts/b.png", headers={"x-ms-copy-source": source}).text

    server.script(Reply(b"copied"))
    with record(allow_timestamps=True):
        copy("Zk3vQ9rT1xW7bN5mC8aL2pY6uH4sD0eJ")
    assert "charts/a.png" in path.read_text(encoding="utf-8")
    assert "Zk3vQ9rT1xW7" not in path.read_text(encoding="utf-8")
    with replay():
        assert copy("Ab8cD2eF6gH0iJ4kL7mN1oP5qR9sT3uV") == "copied"


def test_a_miss_and_diff_name_the_parameter_that_changed(server, http, record, replay, path, cli):
    server.script(Reply(b"one"), Reply(b"one"))
    with record():
        http.get("/page?tag=red&tag=new&limit=5")
    old = path.with_name("old.yaml")
    old.write_bytes(path.read_bytes())
    with pytest.raises(CassetteMiss, match=r"\(query\)\.tag\[0\].*red.*blue"), replay():
        http.get("/page?tag=blue&tag=new&limit=5")
    with record():
        http.get("/page?tag=red&tag=new&limit=7")
    assert "(query).limit" in cli("diff", old, path, code=1)


def test_no_preference_is_no_header(server, http, record, replay):
    server.script(Reply(b"any"), Reply(b"listed"))
    with record():
        http.get("/page", headers={"accept": "*/*", "accept-language": "*"})
        http.get("/page", headers={"accept": "text/html, text/CSV"})
    del http.headers["accept"]
    with replay():
        assert http.get("/page", headers={"accept": "text/html,text/csv"}).text == "listed"
        assert http.get("/page").text == "any"


def test_match_headers_adds_names_and_globs(gpt, record, replay, path):
    with record(match_headers=["X-Tenant-*"]):
        ask(gpt, extra_headers={"x-tenant-name": "north"})
    assert load(path).calls[0].request.headers == {"x-tenant-name": "north"}
    with pytest.raises(CassetteMiss, match=r"\[-north-\]\{\+south\+\}"), replay(match_headers="x-tenant-*"):
        ask(gpt, extra_headers={"x-tenant-name": "south"})


def test_a_caching_client_can_send_back_the_validator(server, http, record, replay):
    server.script(Reply(b"page", headers={"etag": '"v7"'}), Reply(status=304))
    for block in (record, replay):
        with block():
            etag = http.get("/page").headers["etag"]
            assert http.get("/page", headers={"if-none-match": etag}).status_code == 304
