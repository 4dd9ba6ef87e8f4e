"""One opening of a cassette, from entering the block to leaving it."""

from collections.abc import Mapping, Sequence
from typing import cast

from llmcassette.api.cassette import Cassette
from llmcassette.api.recorders import Recorders
from llmcassette.api.spec import Spec
from llmcassette.base import api_keys
from llmcassette.children import launching
from llmcassette.children.cover import Cover
from llmcassette.files.storage import pending_path
from llmcassette.recorder import open_blocks
from llmcassette.recorder.recorder import MakePart, Recorder
from llmcassette.recorder.session import Owner


class Block:
    """Nothing that it holds refers back to it, so a finished block's recordings are freed at once."""

    def __init__(self, spec: Spec, owner: Owner, fixture: str = "", parts: Sequence[MakePart] = ()) -> None:
        """`fixture` keeps this block's recording apart from the owner's others in the same file."""
        self._recorders = recorders = Recorders(spec, owner, fixture, parts)
        self.owner, self.mode, self.path = owner, recorders.mode, recorders.path
        options = recorders.options
        self._children = Cover(recorders.current, options, self.mode, recorders.root, recorders.path)
        self.cassette = Cassette(recorders.path, self.mode, recorders.exchanges, recorders.remember, self._children.env)
        self.covers_children = options.subprocesses
        self.is_disowned = False
        launching.watch()
        self._placeholders = api_keys.fill_for(self.mode, options.placeholder_env, recorders.root, self._has_file)
        self.parent = open_blocks.push(self)

    def _has_file(self) -> bool:
        return self._recorders.path.exists() or pending_path(self._recorders.path).exists()

    @property
    def is_open(self) -> bool:
        return self._recorders.is_open

    @is_open.setter
    def is_open(self, is_open: bool) -> None:
        self._recorders.is_open = is_open

    def recorder(self) -> Recorder:
        return self._recorders.current()

    def child_variables(self, env: Mapping[str, str]) -> dict[str, str]:
        return self._children.variables(env)

    def leave(self) -> None:
        """Stop intercepting. `close` may follow later, once it is known how the test ended."""
        if self.is_open:
            self._children.close()  # first, so that a child's last request still finds its test
            self.is_open = False
            open_blocks.pop(self)
            api_keys.release(self._placeholders)

    def close(self, error: BaseException | None) -> None:
        """Raises what the cassette refused, in place of whatever the SDK or the application made of it."""
        __tracebackhide__ = True
        if self.is_disowned:
            return
        self.leave()
        self._recorders.finish(error)


def current_cassette() -> Cassette:
    """The cassette that is open here. Raises CassetteError if there is none."""
    return cast(Block, open_blocks.only_block()).cassette
