"""Whether the search for secrets takes linear time on text that repeats one clue: `python -m benchmarks.redaction`."""

import time

from benchmarks.__main__ import ROUNDS, row, table, verdict
from llmcassette.base.exchange import Request
from llmcassette.redaction.redactor import Redactor

PIECES = [
    *"/ a a1 key key= key%3D ?sig= pwd= pwd={ host=a;pwd=b7; ://a: ://a:b@ sk- eyJ.eyJ ya29. api_key=a1".split(),
    *["Bearer ", "-----BEGIN PRIVATE KEY-----", "__REDACTED_1__ pwd=", "a. "],
]


def seconds(piece, size):
    text = "@ " + piece * (size // len(piece))
    headers = {"cookie": text, "location": text, "x-shop-key": text[2:]}
    started = time.process_time()
    Redactor().request(Request("POST", "/", headers, {"key": text[2:], "secret": text[2:], "note": text}))
    return time.process_time() - started


def main():
    table("redacting a repeated piece", "32,000 characters, ms", "times that of 3,200")
    for piece in PIECES:
        short, long = (min(seconds(piece, size) for _ in range(ROUNDS)) for size in (3_200, 32_000))
        row(f"`{piece}`", f"{long * 1000:.1f}", verdict(long / short, 20))


if __name__ == "__main__":
    main()
