"""Prints each dependency of llmcassette, pinned to the lowest version that `pyproject.toml` declares."""

import tomllib
from pathlib import Path

project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]
print(*(dependency.replace(">=", "==") for dependency in project["dependencies"]), sep="\n")
