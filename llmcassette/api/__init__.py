"""`llm_cassette`, and which cassette is open."""
