"""What replay gives in place of a secret: a numbered placeholder, or for a JSON Web Token a well-formed dead one."""

import re

from llmcassette.redaction.secrets import REDACTION, REDACTION_PREFIX

# A dead token's signature spells `llmcassette-stand-in-` in base64, and then the number of its placeholder.
DEAD_SIGNATURE = "bGxtY2Fzc2V0dGUtc3RhbmQtaW4t"
_STAND_IN = re.compile(f"{REDACTION.pattern}|{DEAD_SIGNATURE}".encode())


def stand_ins_in(content: bytes) -> set[str]:
    # Looking for fixed text first is many times quicker on a large body.
    if REDACTION_PREFIX.encode() not in content and DEAD_SIGNATURE.encode() not in content:
        return set()
    return {found[0].decode() for found in _STAND_IN.finditer(content)}
