"""The arguments of one `llm_cassette(...)`, and how those on one test merge."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from llmcassette.base.errors import CassetteConfigError
from llmcassette.base.modes import Mode, parse_mode
from llmcassette.base.options import Options, parse_options
from llmcassette.recorder.session import current_session


@dataclass(frozen=True, slots=True)
class Spec:
    name: str | None
    mode: Mode | None
    options: Options
    file: Path  # the one that the arguments are written in

    @classmethod
    def parse(cls, file: Path, name: object, mode: object, options: dict[str, Any]) -> "Spec":
        text = os.fspath(name) if isinstance(name, os.PathLike) else name
        if text is not None and (not isinstance(text, str) or not text.strip() or "\0" in text):
            raise CassetteConfigError(f'A cassette\'s name is a file name such as "summary.yaml", not {name!r}.')
        if for_the_suite := sorted(options.keys() & {"vcr", "vcr_plugin"}):
            raise CassetteConfigError(
                f"Option {for_the_suite[0]!r} is for a whole suite, and does nothing in llm_cassette(...). "
                "Write it under [tool.llmcassette] in pyproject.toml."
            )
        return cls(text, parse_mode(mode, "llm_cassette(mode=...)"), parse_options(options, "llm_cassette(...)"), file)

    def overridden_by(self, nearer: "Spec") -> "Spec":
        named = nearer if nearer.name or not self.name else self
        return Spec(named.name, nearer.mode or self.mode, self.options.overridden_by(nearer.options), named.file)

    def resolve_mode(self) -> Mode:
        session = current_session()
        mode = session.mode_for(self.mode)
        if session.offline and mode.sends:
            raise CassetteConfigError(
                f"Mode {mode.value!r} sends requests, which --llm-offline forbids. "
                + (f'Remove mode="{mode}" from this test.' if self.mode else "Drop one of the two.")
            )
        return mode
