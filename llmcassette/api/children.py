"""`child_env()`."""

import sys

from llmcassette.api import naming
from llmcassette.children.cover import lasting_cover


def child_env() -> dict[str, str]:
    """The variables to add for a child process that outlives blocks, such as a server in a session fixture.

    Each of its requests goes to the block that is open at that moment. With none open, a model call is refused.
    """
    return lasting_cover(naming.root_of(naming.source_file(sys._getframe(1)))).env()
