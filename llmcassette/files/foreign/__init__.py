"""Reads the cassettes of vcrpy and cassetter, and converts them to our format.

Neither package is imported, and no Python tag in their YAML is run. What is read is redacted like a live call. A file
is converted only after each of its requests has been shown to replay the same response.
"""
