"""The two tiers: replayed tests for a pull request, and live `llm_eval` tests for the nightly run."""

pytest_plugins = [
    f"{__name__}.{module}"
    for module in ("selection", "live", "budget", "properties", "summary", "quarantine", "diagnosis")
]
