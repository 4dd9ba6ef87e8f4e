"""Runs a suite that was written for pytest-recording or pytest-vcr, with no edit to its tests.

The suite's filters and hooks apply to all that is matched and stored, since they may hide what we would not. A file in
our format is matched strictly. One still in vcrpy's is matched as the suite's own config says, so that it stays green.
vcrpy itself is imported only where the suite's own code asks for it.
"""
