import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from llmcassette.base.exchange import Exchange, Recording, Request, Response
from llmcassette.base.options import parse_options
from llmcassette.comparison.differences import centred, word_diff
from llmcassette.reports.review import review
from llmcassette.reports.sources import StoredAt, Versions
from tests.support.answers import Tool
from tests.support.apps import user
from tests.support.building import call, found, review_of, streamed

LONG = "The wheel arrived bent, so the customer wants a refund."


def kinds(old, new):
    return {kind for kind, _ in found(old, new)}


def test_ids_and_clocks_are_not_changes():
    assert found([call(answer=Tool("f", {"a": 1}))], [call(answer=Tool("f", {"a": 1}), response={"created": 5})]) == []


@pytest.mark.parametrize(
    ("old", "new", "kind"),
    [
        ({"summary": LONG}, {"summary": "A refund is wanted for a bent wheel."}, "wording"),
        ({"summary": "車輪が曲がっていたので返金を希望"}, {"summary": "曲がった車輪の返金を求めている"}, "wording"),
        ([LONG, "Another whole sentence."], ["Another whole sentence.", "It came with a bent wheel."], "wording"),
        ({"a": 1, "b": 2}, {"b": 2, "a": 1.0}, "wording"),
        ({"topic": "refund"}, {"topic": "repair"}, "behaviour"),
        ({"city": "New York"}, {"city": "Los Angeles"}, "behaviour"),
        ({"eligible": "Yes."}, {"eligible": "No."}, "behaviour"),
        ({"reply": "Hello!"}, {"reply": "Hi!"}, "wording"),
        ({"topic": "refund"}, {"topic": LONG}, "behaviour"),
        ({"n": 1}, {"n": 2}, "behaviour"),
        ({"n": 1}, {"n": True}, "behaviour"),
        ({"n": 1}, {"n": "1"}, "behaviour"),
        ({"a": LONG}, {"b": LONG}, "behaviour"),
        ({"a": LONG}, {"a": None}, "behaviour"),
        ([LONG], [LONG, LONG], "behaviour"),
        (41, 42, "behaviour"),
    ],
)
def test_structured_output(old, new, kind):
    assert kinds([call(answer=json.dumps(old))], [call(answer=json.dumps(new))]) == {kind}


@pytest.mark.parametrize("new", ["Sorry, I cannot.", '```json\n{"a": 1}\n```', '{"a": 1', ""])
def test_output_that_no_longer_parses_is_behaviour(new):
    assert kinds([call(answer='{"a": 1}')], [call(answer=new)]) == {"behaviour"}


@pytest.mark.parametrize(
    ("prompt", "old", "new", "kind"),
    [
        ("Is it spam?", "yes", "no", "behaviour"),
        ("Is it spam?", "**Yes.**", "No\n", "behaviour"),
        ("Is it spam?", "True", "False", "behaviour"),
        ("Is it spam?", "<think>It sells.</think>yes", "<think>It asks.</think>\n<label>no</label>", "behaviour"),
        ("How many?", "41.", "42.", "behaviour"),
        ("How much?", "$1,200", "$1,250", "behaviour"),
        ("Rate it.", "4/5", "2/5", "behaviour"),
        ("Classify as refund, delivery or repair.", "Refund", '"repair"', "behaviour"),
        ("Say spam or not spam.", "spam", "not spam", "behaviour"),
        ("A) Paris\nB) Lyon", "A", "B", "behaviour"),
        ("请回答退款或维修", "退款", "维修", "behaviour"),
        ("Hello, this is a test.", "Hello", "Hi", "wording"),
        ("I live in Paris. Where do I live?", "Paris", "In Paris", "wording"),
        ("Is it spam?", "Yes", "yes.", "wording"),
        ("Is it spam?", "Yes", "Sure", "wording"),
    ],
)
def test_a_bare_answer_is_behaviour_only_if_it_is_another_choice(prompt, old, new, kind):
    assert found([call(prompt, old)], [call(prompt, new)]) == [(kind, "answer")]


def test_a_long_label_is_known_from_the_schema():
    labels = ["send it back to us", "keep it and get a discount"]
    asked = {"type": "json_schema", "json_schema": {"schema": {"properties": {"do": {"enum": labels}}}}}
    old, new = ([call(answer=json.dumps({"do": label}), response_format=asked)] for label in labels)
    assert found(old, new) == [("behaviour", "output do")]


def test_tool_calls_differ_by_path():
    old = [call(answer=Tool("book", {"trip": {"to": "Paris", "days": 2}}))]
    assert found(old, [call(answer=Tool("book", {"trip": {"days": 2, "to": "Lyon"}}))]) == [
        ("behaviour", "tool call book(trip.to)")
    ]
    assert found(old, [call(answer=Tool("search", {}))]) == [("behaviour", "tool call")]


def test_status_finish_reason_refusal_and_drift():
    def choice(finish="stop", **message):
        return [call(response={"choices": [{"message": {"content": "Hi", **message}, "finish_reason": finish}]})]

    failed = call()
    failed.response = Response(500, body={"error": "down"})
    assert found([call()], [failed]) == [("behaviour", "status")]
    assert found(choice(), choice("length")) == [("behaviour", "finish reason")]
    assert found(choice(), choice(refusal="No.")) == [("behaviour", "refusal")]
    assert found(choice(reasoning="So."), choice(reasoning="Thus.")) == [
        ("wording", "response choices[0].message.reasoning")
    ]
    moved = call(response={"model": "gpt-4o-2024-11-20", "system_fingerprint": "fp_2"})
    assert found([call()], [moved]) == [("drift", "served model"), ("drift", "system fingerprint")]
    assert found([call()], [call(model="gpt-4o-2024-11-20")]) == [("request", "model")]


def test_a_further_choice_counts():
    def choices(name):
        second = {"index": 1, "message": {"tool_calls": [{"function": {"name": name, "arguments": "{}"}}]}}
        return [call(n=2, response={"choices": [{"index": 0, "message": {"content": f"I will {name}."}}, second]})]

    assert kinds(choices("book"), choices("cancel")) == {"behaviour", "wording"}


@pytest.mark.parametrize("is_streamed", [False, True])
@pytest.mark.parametrize(
    ("said", "subject"),
    [
        (lambda n: {"content": f'{{"a": {n}}}'}, "output a"),
        (lambda n: {"tool_calls": [{"function": {"name": "f", "arguments": f'{{"a": {n}}}'}}]}, "tool call f(a)"),
    ],
)
def test_each_choice_is_judged_like_the_first(said, subject, is_streamed):
    def choices(last):
        items = [{"index": at, "delta" if is_streamed else "message": said(n)} for at, n in enumerate([1, 1, last])]
        return [streamed(*({"choices": [one]} for one in items)) if is_streamed else call(response={"choices": items})]

    assert found(choices(1), choices(2)) == [("behaviour", f"choice 3, {subject}")]


@pytest.mark.parametrize(
    "form",
    [
        "Here it is:\n```json\n%s\n```\nAnything else?",
        "<think>So.</think>%s",
        "The result: %s",
        "Sure.\n%s",
        "%s\nHope it helps.",
        "The result: %s. Anything else?",
        "<answer>[%s]</answer>",
        "```JSON\n%s\n```\nDone.",
        '{"first": 1}\n%s\n',
        "```json\n[1]\n```\nand\n```json\n%s\n```",
    ],
)
def test_json_inside_an_answer_is_structured_output(form):
    def saying(ok, summary=LONG):
        return [call(answer=form % json.dumps({"ok": ok, "summary": summary}))]

    assert kinds(saying(True), saying(False)) == {"behaviour"}
    assert kinds(saying(True), saying(True, "It came with a bent wheel.")) == {"wording"}


@pytest.mark.parametrize("form", ["[%s] says that it is bent.", "Sources:\n[%s] The manual", '[\n{"a": %s},\n{"a'])
def test_a_citation_or_a_part_of_broken_json_is_not(form):
    [(_, subject)] = found([call(answer=form % 1)], [call(answer=form % 2)])
    assert subject.startswith("answer")


def test_prose_around_json_is_wording_unless_it_comes_or_goes():
    bare, one, other = ([call(answer=prose + '{"a": 1}')] for prose in ("", "Sure.\n", "Here it is.\n"))
    assert found(one, other) == [("wording", "text around the JSON")]
    assert found(bare, one) == [("behaviour", "text around the JSON")]


@pytest.mark.parametrize(
    "error",
    [
        {"error": {"message": "Overloaded"}},
        {"type": "error", "message": "Overloaded"},
        {"type": "response.failed", "response": {"error": {"message": "Overloaded"}}},
        {"throttlingException": {"message": "Overloaded"}},
    ],
)
def test_an_error_under_a_good_status_is_behaviour(error):
    start = {"choices": [{"delta": {"content": "Hello"}}], "error": {"message": ""}}
    assert found([streamed(start)], [streamed(start, error)]) == [("behaviour", "error in the response")]


def using(api, tool, arguments, text):
    """An answer after a tool that the provider ran: its own search, or one of an MCP server."""
    is_search = tool == "search"
    if api == "responses":
        used = {"type": "web_search_call", "action": arguments} if is_search else {"type": "mcp_call", "name": tool}
        said = {"type": "message", "content": [{"type": "output_text", "text": text}]}
        body = {"object": "response", "output": [used | {"arguments": json.dumps(arguments)}] * bool(tool) + [said]}
    else:
        used = {"type": "server_tool_use" if is_search else "mcp_tool_use", "name": tool}
        body = {"content": [used | {"input": arguments}] * bool(tool) + [{"type": "text", "text": text}]}
    if api == "streamed messages":
        start = {"type": "content_block_start", "content_block": used, "index": 0}
        delta = {"type": "content_block_delta", "delta": {"partial_json": json.dumps(arguments)}, "index": 0}
        said = {"type": "content_block_delta", "delta": {"text": text}, "index": 1}
        body = streamed(*[start, delta] * bool(tool), said).response.body
    asked = {"model": "m", "input" if api == "responses" else "messages": user("Hi")}
    return [Exchange(Request("POST", f"http://127.0.0.1/v1/{api.split()[-1]}", body=asked), Response(200, body=body))]


@pytest.mark.parametrize("api", ["responses", "messages", "streamed messages"])
@pytest.mark.parametrize(
    ("old", "new", "subjects"),
    [
        (("get_order", {}), ("delete_order", {}), ["tool call"]),
        (("refund", {"sum": 1}), ("refund", {"sum": 2}), ["tool call refund(sum)"]),
        (("search", {"query": "a"}), ("", {}), ["built-in tools used"]),
        (("search", {"query": "a"}), ("search", {"query": "b"}), []),
    ],
)
def test_tools_that_the_provider_runs(api, old, new, subjects):
    expected = [*(("behaviour", subject) for subject in subjects), ("wording", "answer")]
    assert found(using(api, *old, "It is done."), using(api, *new, "All done now.")) == expected


def test_gemini_ceasing_to_search_is_behaviour():
    def gemini(**more):
        request = Request("POST", "http://127.0.0.1/v1beta/models/m:generateContent", body={"contents": []})
        return [
            Exchange(request, Response(200, body={"candidates": [{"content": {"parts": [{"text": "Hi"}]}, **more}]}))
        ]

    assert found(gemini(groundingMetadata={"webSearchQueries": ["a"]}), gemini()) == [
        ("behaviour", "built-in tools used")
    ]


def test_a_vector_that_moves_is_drift_and_one_of_another_size_is_behaviour():
    def embedding(*vector):
        request = Request("POST", "http://127.0.0.1/v1/embeddings", body={"model": "e", "input": "a"})
        return [Exchange(request, Response(200, body={"data": [{"embedding": list(vector)}]}))]

    assert kinds(embedding(0.1, 0.2), embedding(0.1, 0.200001)) == set()
    assert kinds(embedding(0.1, 0.2), embedding(0.2, 0.4)) == {"drift"}
    assert kinds(embedding(0.1, 0.2), embedding(0.1, 0.2, 0.3)) == {"behaviour"}


def test_parameters_and_tools_differ_by_name():
    def tool(name, description):
        return {"type": "function", "function": {"name": name, "description": description}}

    old = [call(temperature=0, tools=[tool("a", "Old"), tool("b", "B")])]
    new = [call(temperature=1, tools=[tool("c", "C"), tool("a", "New"), tool("b", "B")])]
    assert [subject for _, subject in found(old, new)] == ["temperature", "tools.a.description", "tools.c"]


def test_tools_in_another_order_are_an_edit_since_replay_would_miss():
    tools = [{"name": "a"}, {"name": "b"}]
    assert found([call(tools=tools)], [call(tools=tools[::-1])]) == [("request", "order of tools")]


def test_a_part_of_a_message_that_is_not_its_text():
    old, new = ([call([{"role": "user", "content": "Hi", "name": name}])] for name in "ab")
    assert found(old, new) == [("request", "messages[0].name")]


def test_what_the_project_masks_is_no_change():
    old, new = ([call(f"Order {letter * 8}-1111-4111-8111-111111111111")] for letter in "ab")
    assert found(old, new, options=parse_options({"mask": ["uuid"]}, "test")) == []


def test_an_inserted_call_does_not_shift_the_edited_ones():
    questions = ["Summarize the ticket about the wheel", "Translate the reply into French"]
    old = [call(question, question.upper()) for question in questions]
    new = [call("Is this spam?", "No"), *(call(f"{question} now", question.upper()) for question in questions[::-1])]
    assert found(old, new) == [("request", "user message"), ("added", "call")]
    assert found(new, old) == [("request", "user message"), ("removed", "call")]


def test_a_prompt_rewritten_whole_is_still_paired():
    assert found([call("One thing")], [call("Quite another")]) == [("request", "user message")]


def test_samples_in_another_order_are_no_change():
    samples = [call(answer=answer) for answer in ("A", Tool("f", {}), "B")]
    assert found(samples, samples[::-1]) == []


def chat(system, first_answer, turns=30):
    history, calls = [], []
    for turn in range(turns):
        answer = f"Reply {turn}." if turn else first_answer
        history += user(f"Question {turn}")
        calls.append(call(list(history), answer, system=system))
        history.append({"role": "assistant", "content": answer})
    return calls


def test_a_change_that_every_later_turn_repeats_is_said_once():
    edit, wording = review_of(chat("Be brief", "Hello to you."), chat("Be kind", "Hi to you.")).entries
    assert list(edit.calls.values()) == [list(range(1, 31))]
    assert (wording.change.kind, list(wording.calls.values())) == ("wording", [[1]])


def test_an_answer_quoted_in_the_next_prompt_is_not_an_edit():
    old, new = ([call("Write", text), call(f"Translate: {text}", "Voilà")] for text in (LONG, "It is bent, sadly."))
    assert found(old, new) == [("wording", "answer")]


def test_an_id_that_the_server_issued_is_not_an_edit():
    def chain(first):
        def turn(own, **fields):
            request = Request("POST", "http://127.0.0.1/v1/responses", body={"model": "m", "input": "Hi", **fields})
            return Exchange(request, Response(200, body={"object": "response", "id": own, "output": []}))

        return [turn(first), turn(f"{first}2", previous_response_id=first)]

    assert found(chain("resp_abc"), chain("resp_xyz")) == []


def test_one_edit_to_a_template_across_200_cassettes_is_one_entry():
    old, new = (
        {n: [call(system=f"You help customer {n}. Be {how}.")] for n in range(200)} for how in ("brief", "kind")
    )
    (entry,) = review_of(old, new).entries
    assert len(entry.calls) == 200


def test_a_renamed_test_is_no_change():
    result = review_of({"a": [call()]}, {"b": [call()]})
    assert (result.entries, len(result.renames)) == ([], 1)


def test_a_renamed_test_is_followed_through_an_edit_but_not_into_another_test():
    def renamed(question):
        old = {StoredAt("a.yaml", "t.py::test_a"): Recording([call("Where is my order?")])}
        new = {StoredAt("a.yaml", "t.py::test_b"): Recording([call(question)])}
        return [entry.change.kind for entry in review(Versions("", "", old, new), parse_options({}, "")).entries]

    assert renamed("Where is my parcel?") == ["request"]
    assert renamed("Write a poem.") == ["added", "removed"]


def test_leaving_an_answer_out_of_the_history_is_an_edit():
    old, new = chat("Be brief", "Hi", turns=2), chat("Be brief", "Hi", turns=2)
    del new[1].request.body["messages"][2]
    assert found(old, new) == [("request", "earlier answers in the prompt")]


@given(*[st.lists(st.sampled_from(["a ", "b ", "word ", "\n", ".", "語"]), max_size=80).map("".join)] * 2)
def test_a_word_diff_holds_both_texts(old, new):
    pieces = word_diff(old, new)
    assert "".join(piece.text for piece in pieces if piece.op != "added") == old
    assert "".join(piece.text for piece in pieces if piece.op != "removed") == new


@pytest.mark.parametrize("filler", ["same words again ", None])
def test_edits_far_apart_in_a_long_text_are_each_shown_in_their_place(filler):
    middle = filler * 5000 if filler else "".join(f"rule {n} holds. " for n in range(5000))
    shown = "".join(
        piece.marked() for piece in centred(word_diff(f"Be brief. {middle}Say no.", f"Be kind. {middle}Say yes."))
    )
    assert shown.startswith("Be [-brief-]{+kind+}. ")
    assert shown.endswith("Say [-no-]{+yes+}.")
    assert len(shown) < 200
