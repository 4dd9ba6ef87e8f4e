"""Runs at the start of a covered Python child. Any Python may find this file, so even Python 2 can read it."""

import os
import sys


def run_the_sitecustomize_that_this_hides():  # type: () -> None
    this = sys.modules.pop(__name__)
    try:
        __import__(__name__)
    except ImportError as error:
        if __name__ not in str(error):
            raise
    finally:
        sys.modules.setdefault(__name__, this)


if sys.version_info >= (3, 7) and "LLMCASSETTE_CHILD" in os.environ:
    __import__("llmcassette_preload").cover_this_process()
sys.path[:] = [folder for folder in sys.path if folder != os.path.dirname(__file__)]
run_the_sitecustomize_that_this_hides()
