"""The two tiers: replayed tests for a pull request, and live `llm_eval` tests for the nightly run."""
