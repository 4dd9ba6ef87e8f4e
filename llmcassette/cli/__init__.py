"""The `llmcassette` command."""


def main() -> None:
    from llmcassette.cli.app import build_app

    build_app()()
