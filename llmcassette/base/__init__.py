"""Types, options and errors that every other package shares.

Nothing here imports the rest of llmcassette. pytest loads `errors`, `modes` and `text` in every run, so those three
import only the standard library.
"""
