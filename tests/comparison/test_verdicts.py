"""What `diff` and `verify` conclude from prose, output tools and vectors, and what keeps them quiet."""

import base64
import json
import random
import struct

import pytest

from llmcassette import CassetteDrift, llm_cassette, load
from llmcassette.base.options import parse_options
from llmcassette.comparison.differences import Difference, describe
from llmcassette.comparison.varies import Sample, is_confirmed, varies_for
from llmcassette.reports import text
from llmcassette.reports.changes import report_of
from tests.support.answers import Tool
from tests.support.apps import ask
from tests.support.building import call, found, review_of
from tests.support.runs import in_a_new_run
from tests.support.server import Reply

REFUSAL = "I'm sorry, but I can't help with that."
REFUND = "Your refund of $%s is on its way."
FREE = parse_options({"varies": {"$": "any"}}, "test")


def test_the_verdict_claims_only_what_was_checked_and_the_most_changed_come_first():
    old = {"a": "Your order is on its way to you.", "b": "We will write soon.", "c": '{"a": 1, "b": 2}'}
    new = {"a": "Your parcel is on its way to you.", "b": "Expect an email from us.", "c": '{"b": 2, "a": 1}'}
    result = review_of(*({name: [call(answer=said)] for name, said in side.items()} for side in (old, new)))
    assert report_of(result).verdict == (
        "No change of behaviour was found in 3 changed tests. 2 answers were reworded and want a reader."
    )
    shown = report_of(result).data()
    assert (shown["reworded"], [change["new"] for change in shown["changes"]]) == (2, [new["b"], new["a"], new["c"]])
    assert text.render(report_of(result)).index("test_b") < text.render(report_of(result)).index("test_a")


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        (f"{REFUND % 5} It is safe.", f"{REFUND % 6} It is not safe.", ("wording", "answer")),
        ("Yes", "No", ("wording", "answer")),
        ('{"mood": "calm"}', '{"mood": "wild"}', ("wording", "output mood")),
        (Tool("final_result", {"stars": 3}), Tool("final_result", {"stars": 7}), ("wording", "output stars")),
        (REFUND % 5, REFUSAL, ("behaviour", "answer: refusal")),
        (json.dumps({"poem": REFUND % 5}), json.dumps({"poem": REFUSAL}), ("behaviour", "output poem: refusal")),
        ("Approved.", REFUSAL, ("behaviour", "answer: refusal")),
        ('{"mood": "calm"}', json.dumps({"mood": REFUSAL}), ("behaviour", "output mood: refusal")),
        (REFUND % 5, " ", ("behaviour", "answer")),
        (Tool("pay", {"sum": 5}), Tool("pay", {"sum": 6}), ("behaviour", "tool call pay(sum)")),
    ],
)
def test_a_free_answer(old, new, expected):
    assert found([call(answer=old)], [call(answer=new)], options=FREE) == [expected]


def test_verify_fails_on_another_fact_and_its_advice_works(server, gpt, path):
    def run(mode, amount, **options):
        server.say(REFUND % amount)
        with in_a_new_run(path, mode=mode, **options):
            ask(gpt)

    run("record", 5)
    with pytest.raises(CassetteDrift, match=r'(?s)answer: amount: Your refund of \$\[-5-\].*varies=\{"\$": "any"\}'):
        run("verify", 6)
    run("record", 5, varies={"$": "any"})
    run("verify", 6)


@pytest.mark.parametrize(
    ("further", "is_change"),
    [
        ([REFUND % 6, REFUND % 6, REFUND % 6], True),
        ([REFUND % 7, REFUSAL, "Your refund of $5 is not on its way."], True),
        ([REFUND % 6, REFUND % 5, REFUND % 6], False),
        ([REFUND % 6, "We have sent your refund of five dollars.", REFUND % 6], False),
    ],
)
def test_confirming_treats_prose_like_a_label(further, is_change):
    def sample(answer):
        tests = review_of([call(answer=REFUND % 5)], [call(answer=answer)]).tests
        return Sample.of(tests[0].pairs) if tests else Sample({}, {1})

    first = sample(REFUND % 6)
    (place,) = first.differences
    assert is_confirmed(place, first, list(map(sample, further))) == is_change
    assert dict(varies_for(list(first.differences.values()))) == {"$": "any"}


def through_tool(name, choice, others=(), **arguments):
    tools = [{"type": "function", "function": {"name": one, "parameters": {}}} for one in (name, *others)]
    return [call(answer=Tool(name, arguments), tools=tools, tool_choice=choice)]


@pytest.mark.parametrize(
    ("name", "choice", "others", "kind"),
    [
        ("final_result", "required", ["lookup"], "wording"),
        ("final_result_Ticket", "auto", [], "wording"),
        ("Ticket", {"type": "function", "function": {"name": "Ticket"}}, [], "wording"),
        ("Ticket", "required", ["lookup"], "wording"),
        ("SendEmail", "auto", [], "behaviour"),
        ("SendEmail", "required", ["CloseTicket"], "behaviour"),
        ("send_email", {"type": "function", "function": {"name": "send_email"}}, [], "behaviour"),
    ],
)
def test_only_a_frameworks_output_tool_may_reword(name, choice, others, kind):
    replies = "Your order is on its way.", "We have sent your order."
    assert [one for one, _ in found(*(through_tool(name, choice, others, reply=reply) for reply in replies))] == [kind]


@pytest.mark.parametrize("name", ["score", "final_result.score"])
def test_an_output_tool_is_judged_as_json_output(name):
    old = through_tool("final_result", "required", reply=REFUND % 5, topic="refund", score=0.5)
    new = through_tool("final_result", "required", reply=REFUND % 6, topic="repair", score=0.6)
    assert found(old, new, options=parse_options({"varies": {name: 0.1}}, "test")) == [
        ("behaviour", "output reply: amount"),
        ("behaviour", "output topic"),
        ("wording", "output score"),
    ]


def test_diff_knows_a_tests_own_ignore_and_mask(home, server, gpt, cli):
    for name, run in (("old.yaml", 17), ("new.yaml", 42)):
        server.say("Done.")
        with in_a_new_run(home / name, mode="record", mask=[r"re:run-\d+"], ignore=["seed"]):
            ask(gpt, f"Close run-{run}.", seed=run)
    assert cli("diff", "old.yaml", "new.yaml").startswith("No cassette changes")


def test_a_block_that_repeats_the_one_before_is_compared_though_it_is_not_stored(home, server, gpt, cli):
    for name, said in (("same.yaml", [REFUND % 5] * 2), ("other.yaml", [REFUND % 5, REFUSAL])):
        for answer in said:
            server.say(answer)
            with llm_cassette(home / name, mode="record"):
                ask(gpt)
    for files in (("same.yaml", "other.yaml"), ("other.yaml", "same.yaml")):
        assert "answer: refusal" in cli("diff", *files, "--fail-on", "behaviour", code=1)


@pytest.mark.parametrize("encoding", ["float", "base64"])
def test_a_wobble_changes_no_byte_and_a_real_change_has_its_cosine(encoding, home, server, gpt, http, cli):
    chance = random.Random(1)
    vectors = [[chance.gauss(0, 0.03) for _ in range(1536)] for _ in range(2)]

    def record(name, vectors):
        if encoding == "base64":
            vectors = [base64.b64encode(struct.pack("<1536f", *vector)).decode() for vector in vectors]
        items = [{"object": "embedding", "index": at, "embedding": vector} for at, vector in enumerate(vectors)]
        server.script(Reply({"object": "list", "data": items}), Reply({"stored": True}))
        with in_a_new_run(home / name, mode="record"):
            options = {"encoding_format": "float"} if encoding == "float" else {}
            answer = gpt.embeddings.create(model="text-embedding-3-small", input=["a", "b"], **options)
            http.post("/store", json={"vector": answer.data[0].embedding})
        return {file: file.read_bytes() for file in home.rglob("*") if file.is_file()}

    before = record("old.yaml", vectors)
    assert record("old.yaml", [[number + chance.gauss(0, 1e-6) for number in vector] for vector in vectors]) == before
    moved = [vectors[0], [-number for number in vectors[1]]]
    record("new.yaml", moved)
    assert "vectors: {+1 of 2 changed, lowest cosine -1.0000+}" in cli("diff", "old.yaml", "new.yaml", code=1)
    record("old.yaml", moved)
    assert load(home / "old.yaml").calls[0].response.body == load(home / "new.yaml").calls[0].response.body


def test_a_flip_is_found_among_more_rewordings_than_are_judged():
    names = [f"{one}{two}{three}o" for one in "bcdfghk" for two in "aeiou" for three in "lmnprst"]
    old = " ".join(f"The {name} crate holds fruit." for name in names)
    new = old.replace("holds", "carries").replace(f"{names[-1]} crate carries", f"{names[-1]} crate never holds")
    assert found([call(answer=old)], [call(answer=new)]) == [("behaviour", "answer: negation")]


def test_a_miss_on_a_huge_prompt_shows_its_first_edits():
    start, rules = "Be brief. " * 20_000, "".join(f"Rule {number} holds. " for number in range(20_000))
    shown = describe(Difference((), start + rules, start + rules.replace("7 holds", "7 fails")))
    assert "Rule 7 [-holds-]{+fails+}" in shown
    assert shown.endswith("... and more edits")
    assert describe(Difference((), f"{start}Say no. {rules}", f"{start}Say yes. {rules}")).count("[-") == 1
