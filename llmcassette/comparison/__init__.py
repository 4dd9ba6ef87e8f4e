"""Says how two requests, or two recordings of one test, differ.

`misses` explains a request that has no recording. `sameness` decides whether a new recording is worth saving.
`comparing` sorts differences into kinds, for `llmcassette diff` and `verify` mode. Nothing here reads or writes a file.
"""
