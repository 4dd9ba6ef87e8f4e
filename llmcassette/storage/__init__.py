"""The cassette file: its schema, its YAML, and reading and writing it safely."""
