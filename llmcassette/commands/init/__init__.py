"""`llmcassette init`."""
