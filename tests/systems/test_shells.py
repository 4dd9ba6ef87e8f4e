"""The commands in messages, as each shell of Windows needs them. `test_windows.py` pastes some into cmd."""

import pytest

from llmcassette.base import shell
from llmcassette.base.modes import Mode


@pytest.mark.parametrize(
    ("name", "arguments", "expected"),
    [
        ("sh", ["pytest", "a.py::t[x y]"], "LLMCASSETTE_MODE=missing pytest 'a.py::t[x y]'"),
        ("cmd", ["pytest", "a.py::t[x y]"], 'pytest --llm-mode=missing "a.py::t[x y]"'),
        ("cmd", ["pytest", 'a.py::t["&"]', "a b\\"], 'pytest --llm-mode=missing "a.py::t[""&""]" "a b\\\\"'),
        ("cmd", ["python", "a b.py"], 'cmd /c "set LLMCASSETTE_MODE=missing&& python "a b.py""'),
        ("PowerShell", ["pytest", "a.py::t[$(it's)]"], "pytest --llm-mode=missing 'a.py::t[$(it''s)]'"),
        ("PowerShell", ["python", "a.py"], 'cmd /c "set LLMCASSETTE_MODE=missing&& python a.py"'),
        (
            "PowerShell",
            ["python", "a b.py"],
            """$env:LLMCASSETTE_MODE='missing'; try { python "a b.py" } finally { $env:LLMCASSETTE_MODE=$null }""",
        ),
    ],
)
def test_a_mode_is_set_for_one_command(name, arguments, expected, monkeypatch):
    monkeypatch.setattr(shell, "_shell", lambda: name)
    assert shell.in_mode(Mode.MISSING, shell.command_line(*arguments)) == expected


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("sh", "export A='{\"b|c\": 1}'    # why"),
        ("cmd", 'set A={^"b^|c^": 1}    & rem why'),
        ("PowerShell", "$env:A='{\"b|c\": 1}'    # why"),
    ],
)
def test_a_variable_and_a_remark(name, expected, monkeypatch):
    monkeypatch.setattr(shell, "_shell", lambda: name)
    assert shell.after_command(shell.export("A", '{"b|c": 1}'), "why") == expected


def test_two_variables_share_one_cmd(monkeypatch):
    monkeypatch.setattr(shell, "_shell", lambda: "cmd")
    command = shell.with_variable("A", "1", shell.with_variable("B", "2", "python a.py"))
    assert command == 'cmd /c "set A=1&& set B=2&& python a.py"'
