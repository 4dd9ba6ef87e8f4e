"""Record LLM calls once and replay them in tests."""
