"""The masks that `migrate` works out hide what varies, and nothing beside it."""

import pytest

from llmcassette.commands.migrate.narrowest_mask import masks_between
from llmcassette.matching.canonical import Canonical, key_of
from llmcassette.matching.masks import apply_masks

A, B, C = (f"3f2b8c1e-0000-4000-8000-00000000000{n}" for n in range(3))


def form(body):
    return Canonical({"operation": "openai.chat"}, body)


# Two runs, a third run that must match them, and an edit that must not.
@pytest.mark.parametrize(
    ("one", "other", "third", "edited"),
    [
        (f"id {A} of {A}", f"id {B} of {A}", f"id {C} of {A}", f"id {C} of {B}"),
        (f"{A} {A}", f"{B} {B}", f"{C} {A}", f"{C} x"),
        ("in /tmp/tmpab12cd34/a", "in /tmp/tmpzz12cd34/a", "in /var/tmp/tmp00000000/a", "in /tmp/tmpzz12cd34/b"),
        ("at 2024-01-02T03:04:05", "at 2024-01-02T03:04:09", "at 2025-06-07T08:09:10", "at noon"),
        ("port 4711, take 3", "port 815, take 3", "port 9, take 3", "port 9, take 4"),
        ("run a1b2c3d4 now", "run 00ffee11 now", "run 12345678 now", "run tests now"),
        ("Hi Ann, be brief", "Hi Bob, be brief", "Hi Cy, be brief", "Hi Cy, be kind"),
        ("Say: a b c. Stop.", "Say: d. Stop.", "Say: e f. Stop.", "Say: d. Go."),
        ({"seed": 1, "n": 1}, {"seed": 2, "n": 1}, {"seed": 3, "n": 1}, {"seed": 3, "n": 2}),
    ],
)
def test_only_what_varies_is_hidden(one, other, third, edited):
    masks = masks_between(form(one), form(other))
    keys = [key_of(apply_masks(form(body), masks)) for body in (one, other, third, edited)]
    assert keys[0] == keys[1] == keys[2] != keys[3]


@pytest.mark.parametrize(
    ("one", "other"),
    [(["a", "b"], ["b", "a"]), ("a, b", "b, a"), (["a"], ["a", "b"]), ({"model": "a"}, {"model": "b"})],
)
def test_another_order_shape_or_model_is_never_masked(one, other):
    assert masks_between(form(one), form(other)) is None
