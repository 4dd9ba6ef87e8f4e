"""The pytest plugin. It loads in every run, so its modules import nothing heavy until a cassette is opened."""

pytest_plugins = [
    "llmcassette.pytest_plugin.session",
    "llmcassette.pytest_plugin.lifecycle",
    "llmcassette.pytest_plugin.summary",
    "llmcassette.pytest_plugin.usage",
    "llmcassette.pytest_plugin.offline",
    "llmcassette.pytest_plugin.tiers",
]
