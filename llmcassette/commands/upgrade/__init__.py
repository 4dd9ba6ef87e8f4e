"""`llmcassette upgrade`: runs the tests that use one model with another in its place, and reports what differs.

The command runs pytest up to three times, in `stages.py`. Each run's job is in `jobs.py`.
"""
