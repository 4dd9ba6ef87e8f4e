"""For the hundreds of short Python processes that the tests start, a third of whose time is garbage collection."""

import atexit
import gc

gc.set_threshold(200_000)
atexit.register(gc.freeze)
