import pytest

from llmcassette import CassetteConfigError
from llmcassette.evals import (
    assert_addition_invariant,
    assert_monotonic,
    assert_order_invariant,
    assert_paraphrase_invariant,
)
from tests.support.apps import ask


def inputs_of(relation, *arguments, **options):
    seen = []
    relation(lambda given: seen.append(given) or 1, *arguments, **options)
    return seen


def test_a_seed_gives_these_inputs_for_good():
    """Other inputs would make every user record again."""
    assert inputs_of(assert_order_invariant, [1, 2, 3, 4]) == [[1, 2, 3, 4], [4, 3, 2, 1], [4, 2, 1, 3], [1, 4, 2, 3]]
    assert inputs_of(assert_addition_invariant, [1, 2], [8, 9]) == [[1, 2], [1, 2, 8], [1, 2, 9]]
    assert inputs_of(assert_addition_invariant, "a", ["x", "y"], seed=1) == ["a", "x\n\na", "a\n\ny"]
    assert inputs_of(assert_monotonic, [1], [2, 3], seed=1) == [[1], [2, 1], [2, 1, 3]]


def test_no_order_is_paid_for_twice():
    assert sorted(inputs_of(assert_order_invariant, [1, 1, 2], n=50)) == [[1, 1, 2], [1, 2, 1], [2, 1, 1]]


def test_relations_replay(server, gpt, record, replay):
    def count(notes):
        return len(ask(gpt, str(notes)).split())

    for opened in (record, replay):
        with opened():
            assert assert_order_invariant(count, ["a", "b", "c"]) == 2
            assert_addition_invariant(count, ["a", "b"], ["noise"])
            assert_paraphrase_invariant(count, ["Hi", "Hello"])
            assert_monotonic(count, ["a"], ["b"])
        assert len(server.requests) == 10


@pytest.mark.parametrize(
    ("broken", "message"),
    [
        (
            lambda: assert_order_invariant(lambda items: items.pop(0), [1, 2]),
            r"order of the input.\n  input:  \[1, 2\]\n    gave: 1\n  input:  \[2, 1\]\n    gave: 2",
        ),
        (lambda: assert_addition_invariant(len, "text", ["noise"]), "irrelevant addition"),
        (lambda: assert_paraphrase_invariant(len, ["Hi", "Yo", "Hello"]), "'Hello'\n    gave: 5"),
        (lambda: assert_monotonic(sum, [1], [5, -1]), "shrank"),
        (lambda: assert_monotonic(lambda items: {max(items)}, [1], [2]), "shrank"),
        (lambda: assert_monotonic(lambda items: {"size": len(items)}, [1], [2]), "shrank"),
    ],
)
def test_a_broken_relation_shows_both_sides(broken, message):
    with pytest.raises(AssertionError, match=message):
        broken()


@pytest.mark.parametrize(
    "check",
    [
        lambda function: assert_order_invariant(function, [1, 2]),
        lambda function: assert_addition_invariant(function, [1], [2]),
        lambda function: assert_paraphrase_invariant(function, [[1], [2]]),
        lambda function: assert_monotonic(function, [1], [2]),
    ],
)
@pytest.mark.parametrize("returned", [lambda state: state, lambda state: [state]])
def test_a_result_that_is_changed_in_place_is_compared_as_it_was(check, returned):
    state = {}

    def function(items):
        state["seen"] = items
        return returned(state)

    with pytest.raises(AssertionError, match=r"gave: \[?{'seen': \[1(, 2)?\]}"):
        check(function)


def test_a_growing_collection_passes():
    assert assert_monotonic(set, [], [1, 2]) == {1, 2}


ONE_OBJECT = object()


async def later(_):
    return 1


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (lambda: assert_order_invariant(len, {1, 2}), "must be a list"),
        (lambda: assert_order_invariant(len, [1, 1]), "all equal"),
        (lambda: assert_order_invariant(len, [1, 2], n=0), "n must be"),
        (lambda: assert_order_invariant(len, [1, 2], seed=None), "seed must be"),
        (lambda: assert_order_invariant(later, [1, 2]), "asyncio.run"),
        (lambda: assert_order_invariant(lambda _: None, [1, 2]), "returned None"),
        (lambda: assert_addition_invariant(len, "text", "noise"), "must be a list"),
        (lambda: assert_addition_invariant(len, "text", [1]), "must be a text"),
        (lambda: assert_paraphrase_invariant(len, ["one"]), "nothing to compare"),
        (lambda: assert_monotonic(str, [1], [2]), "numbers or collections"),
        (lambda: assert_monotonic(lambda _: float("nan"), [1], [2]), "compared by value"),
        (lambda: assert_order_invariant(lambda _: ONE_OBJECT, [1, 2]), "compared by value"),
        (lambda: assert_order_invariant(lambda items: (item for item in items), [1, 2]), "compared by value"),
        (lambda: assert_order_invariant(len, {"a": 1, "b": 2}), "must be a list"),
    ],
)
def test_a_relation_that_would_check_nothing_is_an_error(misuse, message):
    with pytest.raises(CassetteConfigError, match=message):
        misuse()
