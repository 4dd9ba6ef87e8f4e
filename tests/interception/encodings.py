import sys

import pytest

_MODULES = {
    "gzip": "gzip",
    "deflate": "zlib",
    "br": "brotli",
    "zstd": "compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd",
}
ENCODINGS = list(_MODULES)


def compress(encoding, content, **options):
    return pytest.importorskip(_MODULES[encoding]).compress(content, **options)
