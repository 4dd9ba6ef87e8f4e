"""`llmcassette mutate`. `job.py` runs inside pytest and tells `results.py`'s notes to `command.py`.

Nothing here reads a clock or a random source to choose a damage, so the report is the same on each run.
"""
