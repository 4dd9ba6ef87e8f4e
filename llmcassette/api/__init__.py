"""`llm_cassette`, and which cassette is open.

A block is one opening of a cassette. It knows its file, its mode and its owner, which is the test that the recording
belongs to. A request goes to exactly one block; where that is unclear, it is refused.
"""
