"""`llmcassette upgrade`: runs the tests that use one model with another in its place, and reports what differs.

The command runs pytest up to three times, each a `Stage`. `pytest_plugin/upgrading.py` does the work inside pytest.
"""
