"""Keeps the tests and the examples off the network, and away from any real key."""

import os
import signal
from pathlib import Path

os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
os.environ["LITELLM_LOCAL_MODEL_COST_MAP"] = "True"
os.environ["LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS"] = "True"
for name in list(os.environ):
    if name.lower().endswith("_proxy"):
        del os.environ[name]

_QUICK_START = str(Path(__file__).parent / "tests/support/quick_start")
os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [os.environ.get("PYTHONPATH"), _QUICK_START]))

# The tests expect the commands in messages as sh spells them, so on Windows they pass for a user of Git Bash.
if os.name == "nt":
    os.environ["MSYSTEM"] = "MINGW64"

# A shell's background job ignores Ctrl-C, and so would every child that a test sends it to.
if signal.getsignal(signal.SIGINT) is signal.SIG_IGN:
    signal.signal(signal.SIGINT, signal.default_int_handler)
