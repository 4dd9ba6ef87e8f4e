"""The user's shell: how it stops a command, and how to spell one for them to paste there."""

import os
import re
import shlex
import signal
from pathlib import Path
from typing import Literal

from llmcassette.base.modes import MODE_VARIABLE, Mode
from llmcassette.base.text import printable

# Beside Ctrl-C. SIGBREAK is Ctrl-Break, and the only one that a program on Windows can send to a single child.
STOP_SIGNALS = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP", "SIGBREAK") if hasattr(signal, name)]

_PLAIN_ON_WINDOWS = r"[\w+=:./\\-]+"
_IN_CMD = 'cmd /c "'


def _shell() -> Literal["sh", "cmd", "PowerShell"]:
    if os.name != "nt" or "MSYSTEM" in os.environ:  # Git Bash sets it
        return "sh"
    return "cmd" if "PROMPT" in os.environ else "PowerShell"


def path_from(folder: Path, path: Path) -> str:
    """With forward slashes, which every shell takes. No relative path leads to another drive."""
    return (Path(os.path.relpath(path, folder)) if path.drive.lower() == folder.drive.lower() else path).as_posix()


def command_line(*arguments: str) -> str:
    return printable(" ".join(map(_quoted, arguments)))


def _quoted(argument: str) -> str:
    if _shell() == "sh":
        return shlex.quote(argument)
    if _shell() == "PowerShell" and re.search('[$`"“”„]', argument):
        return _literal_in_powershell(argument)
    return quoted_for_cmd(argument)


def quoted_for_cmd(argument: str) -> str:
    if re.fullmatch(_PLAIN_ON_WINDOWS, argument):
        return argument
    # A program takes a backslash before a quote for an escape. cmd does not, so a quote is written as two.
    escaped = re.sub(r'\\+(?="|\Z)', r"\g<0>\g<0>", argument).replace('"', '""')
    return f'"{escaped}"'


def _literal_in_powershell(text: str) -> str:
    doubled = re.sub("['‘’‚‛]", r"\g<0>\g<0>", text)
    return f"'{doubled}'"


def in_mode(mode: Mode, command: str) -> str:
    if _shell() != "sh" and command.partition(" ")[0] == "pytest":
        return command.replace("pytest", f"pytest --llm-mode={mode}", 1)
    return with_variable(MODE_VARIABLE, mode, command)


def with_variable(name: str, value: str, command: str) -> str:
    """Set for this command alone. A mode that stayed set would make every later run pay."""
    if _shell() == "sh":
        return f"{name}={value} {command}"
    if _shell() == "PowerShell" and not re.fullmatch(f"{_PLAIN_ON_WINDOWS}(?: {_PLAIN_ON_WINDOWS})*", command):
        return f"$env:{name}='{value}'; try {{ {command} }} finally {{ $env:{name}=$null }}"
    inner = command[len(_IN_CMD) : -1] if command.startswith(_IN_CMD) else command
    return f'{_IN_CMD}set {name}={value}&& {inner}"'


def export(name: str, value: str) -> str:
    if _shell() == "sh":
        return f"export {name}={shlex.quote(value)}"
    if _shell() == "PowerShell":
        return f"$env:{name}={_literal_in_powershell(value)}"
    return f"set {name}=" + re.sub('[\\^&|<>()"]', r"^\g<0>", value)


def comment(text: str) -> str:
    return f"{'rem' if _shell() == 'cmd' else '#'} {text}"


def after_command(command: str, remark: str) -> str:
    return f"{command}    {'& ' if _shell() == 'cmd' else ''}{comment(remark)}"
