"""Values that are hard on a file format."""

from hypothesis import strategies as st

AWKWARD = [
    *(
        "no",
        "Yes",
        "null",
        "~",
        "true",
        "1e3",
        "1.5",
        "0x1F",
        "007",
        "1_000",
        "12:30:45",
        "2024-01-01",
        ".inf",
        "=",
        "<<",
    ),
    *(
        " ",
        "  ",
        "\n",
        "\n\n",
        "\r",
        "\r\n",
        "\t",
        "\0",
        "\x1b[31m",
        "\x7f",
        "\x85",
        "\xa0",
        "\u2028",
        "\ufeff",
        "\uffff",
    ),
    *(
        "\ud800",
        "é",
        "🚲",
        "- ",
        ": ",
        " #",
        "? ",
        "|",
        ">",
        "&a",
        "*a",
        "!!x",
        "%",
        "@",
        "`",
        "---",
        "...",
        "\\",
        "\\n",
    ),
    *('"', "'", "{", "}", "[", "]", ",", "<<<<<<< ", "word", "end: true", "{{id}}", "{{content}}", "{{request.tools}}"),
    *("$", "$id", "$$id", "$same", "$$same", "$json", "$blob", "$ref", "id", "created", "role", "content", "x" * 120),
]
texts = st.lists(st.sampled_from(AWKWARD), max_size=5).map("".join) | st.text(max_size=20)
scalars = (
    st.none()
    | st.booleans()
    | st.integers()
    | st.just(10**400)
    | st.floats(allow_nan=False, allow_infinity=False)
    | texts
)
json_values = st.recursive(
    scalars | st.lists(st.floats(allow_nan=False, allow_infinity=False) | st.integers(), min_size=16, max_size=18),
    lambda children: st.lists(children, max_size=4) | st.dictionaries(texts, children, max_size=4),
    max_leaves=12,
)
