"""The little that the commands need from git."""

import errno
import os
import subprocess
from pathlib import Path

from llmcassette.base.errors import CassetteError
from llmcassette.files.format.blobs import BLOB_FOLDER, LFS_POINTER

_DEEPEN = "`git fetch --unshallow origin`, or set `fetch-depth: 0` on actions/checkout"


def git(folder: Path, *arguments: str, given: bytes = b"") -> subprocess.CompletedProcess[bytes]:
    try:
        return subprocess.run(["git", *arguments], cwd=folder, input=given, capture_output=True, check=False)
    except FileNotFoundError:
        raise CassetteError("git is not installed, or is not on PATH.") from None


def _first_line(output: bytes) -> str:
    return os.fsdecode(output).partition("\n")[0].strip()


class Repository:
    def __init__(self, top: Path) -> None:
        self.top = top

    @classmethod
    def around(cls, folder: Path) -> "Repository | None":
        result = git(folder, "rev-parse", "--show-toplevel")
        if result.returncode and b"safe.directory" in result.stderr:
            raise CassetteError(f"git refuses this repository: {_first_line(result.stderr)}. Add it to safe.directory.")
        return None if result.returncode else cls(Path(_first_line(result.stdout)))

    def ask(self, *arguments: str) -> str:
        """The first line of git's answer, which is empty if it has none."""
        result = git(self.top, *arguments)
        return "" if result.returncode else _first_line(result.stdout)

    def run(self, *arguments: str, given: bytes = b"") -> bytes:
        result = git(self.top, *arguments, given=given)
        if result.returncode:
            raise CassetteError(f"git {arguments[0]} failed: {_first_line(result.stderr)}")
        return result.stdout

    def commit(self, revision: str) -> str:
        if commit := self.ask("rev-parse", "--verify", "--quiet", "--end-of-options", f"{revision}^{{commit}}"):
            return commit
        problem = f"The revision {revision!r} is not in this repository"
        if self.ask("rev-parse", "--verify", "--quiet", f"refs/remotes/origin/{revision}"):
            raise CassetteError(f"{problem}. Did you mean 'origin/{revision}'?")
        if not self._is_shallow():
            raise CassetteError(f"{problem}.")
        branch = revision.removeprefix("origin/")
        if branch.startswith("HEAD"):
            raise CassetteError(f"{problem}, which is a shallow clone. Run {_DEEPEN}.")
        fetch = _DEEPEN.replace("origin", f"origin {branch}:refs/remotes/origin/{branch}")
        raise CassetteError(f"{problem}, which is a shallow clone. Run {fetch}.")

    def merge_base(self, base: str, head: str) -> str:
        """Where `head` left `base`, so that what others have merged since is not shown as undone."""
        if base == head == "HEAD" and not self.ask("rev-parse", "--verify", "--quiet", "HEAD"):
            return _first_line(self.run("hash-object", "-t", "tree", "--stdin"))  # no commit yet: the empty tree
        if commit := self.ask("merge-base", self.commit(base), self.commit(head)):
            return commit
        advice = f" in this shallow clone. Run {_DEEPEN}" if self._is_shallow() else ""
        raise CassetteError(f"{base!r} and {head!r} have no common ancestor{advice}.")

    def _is_shallow(self) -> bool:
        return self.ask("rev-parse", "--is-shallow-repository") == "true"

    def is_same_on_both_sides(self, file: Path) -> bool:
        """Whether a merge is under way, and its two sides are known to agree on `file`."""
        # While git runs a merge driver there is no MERGE_HEAD yet, but a variable names the other side.
        others = [name.removeprefix("GITHEAD_") for name in os.environ if name.startswith("GITHEAD_")]
        return all(
            git(self.top, "diff", "--quiet", "HEAD", other, "--", str(file)).returncode == 0
            for other in others or ["MERGE_HEAD"]
        )

    def changed(self, base: str, head: str | None) -> list[str]:
        """The paths that differ between two commits, or between one and the working tree with its untracked files."""
        names = self.run("diff", "--name-only", "--no-renames", "-z", base, *filter(None, [head]), "--")
        if head is None:
            names += self.run("ls-files", "--others", "--exclude-standard", "-z")
        return [os.fsdecode(name) for name in names.split(b"\0") if name]

    def read(self, commit: str, paths: list[str]) -> dict[str, bytes]:
        """The content of those paths that exist in `commit`."""
        paths = [path for path in paths if "\n" not in path]
        output = self.run("cat-file", "--batch", given=b"".join(os.fsencode(f"{commit}:{path}\n") for path in paths))
        contents, at = {}, 0
        for path in paths:
            start = output.index(b"\n", at) + 1
            size = output[at:start].split()[-1]
            at = start + int(size) + 1 if size.isdigit() else start
            if size.isdigit():
                contents[path] = output[start : at - 1]
                if contents[path].startswith(LFS_POINTER):
                    contents[path] = git(self.top, "cat-file", "--filters", f"{commit}:{path}").stdout or contents[path]
        return contents

    def payload(self, commit: str, cassette: str, name: str) -> bytes:
        path = (Path(cassette).parent / BLOB_FOLDER / name).as_posix()
        if (content := self.read(commit, [path]).get(path)) is None:
            raise FileNotFoundError(errno.ENOENT, "it is not in that commit")
        return content

    def any_payload(self, name: str) -> bytes:
        """A payload's name is its hash, so a file of that name from anywhere in the history will do."""
        pattern = f"*{BLOB_FOLDER}/{name}"
        for path in self.run("ls-files", "--cached", "--others", "-z", "--", pattern).split(b"\0"):
            if (file := self.top / os.fsdecode(path)).is_file():
                return file.read_bytes()
        added = self.ask("log", "--all", "-1", "--diff-filter=A", "--raw", "--no-abbrev", "--format=", "--", pattern)
        if not added:
            raise FileNotFoundError(errno.ENOENT, "it is not in the repository")
        place = added.partition("\t")[2]  # its filters fetch what Git LFS holds
        return self.run("cat-file", "--filters", f"--path={place}", added.split()[3])
