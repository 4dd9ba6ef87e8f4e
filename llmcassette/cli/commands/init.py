"""`llmcassette init`."""

from pathlib import Path

from llmcassette.base.errors import CassetteError
from llmcassette.cli.output import say


def command() -> None:
    """Set up git and GitHub Actions.

    It adds drivers for diff and merge, and three workflows, and overwrites nothing.
    Run it in each clone, since git does not share the settings that name the drivers.
    """
    from llmcassette.base.project import project_root
    from llmcassette.review.git import Repository
    from llmcassette.review.setup import set_up

    repository = Repository.around(Path.cwd())
    if repository is None:
        raise CassetteError("This is not a git repository. Run `git init` first.")
    root = project_root(Path.cwd())
    for line in set_up(root if root.is_relative_to(repository.top) else repository.top, repository):
        say(line)
    say("The workflows expect pytest and llmcassette among the project's dependencies. Look over their install step.")
    say("To record in CI, add your API keys as repository secrets, and label a pull request `llm-record`.")
    say("To turn on the nightly run, set the repository variable LLMCASSETTE_NIGHTLY to `true`.")
