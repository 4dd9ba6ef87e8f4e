"""What the name of a field, parameter or header says about its value.

The last word says what the value is, so `secret_name` is a name. The words before `key` or `token` say which sort.
"""

import re
from enum import Enum, auto
from functools import lru_cache
from typing import NamedTuple


class Kind(Enum):
    """The surest sign of a credential comes first."""

    CERTAIN = auto()  # `api_key`, `password`
    LIKELY = auto()  # `encryption_key`, `secret`
    POSSIBLE = auto()  # `primary_key`, `tunnel_token`
    BARE = auto()  # `key` or `token` alone, where the fields around it have a say
    SIGNATURE = auto()  # a credential in a link, and data anywhere else
    HANDLE = auto()  # `page_token`, `cache_key`: looks random, and is data
    VALUE = auto()  # `value`, which is named by a field beside or above it


class Meaning(NamedTuple):
    kind: Kind
    noun: str


def _set(words: str) -> frozenset[str]:
    return frozenset(words.split())


_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_NOUN = re.compile(
    r"(key|token|secret|passw(?:or)?d|passphrase|passcode|pwd|credential|authorization|assertion|signature|cookie"
    r"|cursor|verifier|(?<![a-z])(?:pass|auth|jwt|bearer|pat|sas|sig|hmac|appid))(s?)$"
)
_PASSWORDS = _set("password passwd passphrase passcode")
# These say how a value is written, not what it is.
_ENCODINGS = _set("value string str text data content binary bytes raw plain plaintext b base hex pem v confirmation")
# A name that ends in one of these describes a credential without holding it.
_DESCRIPTIONS = _set(
    """
    id ids uid uuid guid name names arn ocid ref reference hash sha md digest checksum fingerprint thumbprint etag url
    uri endpoint path file type version hint prefix suffix label commit revision at by count nonce
    """
)
_DATA_TOKENS = _set(
    """
    page paging pagination next prev previous cursor continuation continue resume resumption scroll sync delta skip
    start end last after before marker forward backward sequence change idempotency idempotence request dedup dedupe
    deduplication cache public pub publishable context credit lock lease truncated masked redacted hashed
    """
)
# A `job_key` names a job, while a `job_token` acts for it.
_DATA_KEYS = _DATA_TOKENS | _set(
    """
    partition sort range row shard routing hash foreign unique index lookup search group object file blob s bucket item
    record entity document doc resource image asset media message thread event issue project task job run trace
    correlation cite citation reference site host json metadata tag websocket
    """
)
_PAGE_LINKS = re.compile(r"(?:odata)?(?:next|prev|previous)(?:page)?(?:url|uri|link|href)?")
_CERTAIN_QUALIFIERS = {
    "key": _set("api access secret private subscription"),
    "token": _set("api access refresh id auth oauth authorization bearer session security subject identity"),
    "secret": _set("api client app consumer signing webhook shared wallet registry jwt token"),
    "credential": _set("amz goog"),
    "signature": _set("amz goog access authorization"),
    "assertion": _set("client saml"),
    "verifier": _set("code"),
}
_LIKELY_QUALIFIERS = _set(
    """
    api access secret private auth authorization encryption decryption signing hmac master admin account license
    activation restricted service app application consumer webhook bot personal verification sas ssh aes jwt
    """
)
# Without a qualifier that decides, each noun means this much.
_KIND_OF_NOUN = {
    **dict.fromkeys(["secret", "pwd", "pass", "credential", "authorization", "auth", "cookie"], Kind.LIKELY),
    **dict.fromkeys(["key", "token", "jwt", "bearer", "pat", "sas", "assertion", "verifier"], Kind.POSSIBLE),
    **dict.fromkeys(["signature", "sig", "hmac"], Kind.SIGNATURE),
    "appid": Kind.BARE,
    "cursor": Kind.HANDLE,
}
_DATA_PARENTS = _DATA_KEYS - _set("request project resource context metadata json item record message s")
_DATA_NEIGHBOURS = {
    "token": re.compile(r"has(?:more|next)\w*|more|istruncated|(?:page|next)(?:size|page)?|perpage|logprobs?"),
    "key": re.compile(r"value|doi\w*|unstructured|year|author|\w*title|etag|bucket\w*|size|lastmodified|doccount"),
}


def _words(name: str) -> list[str]:
    return [word.lower() for word in _WORD.findall(name)]


@lru_cache(maxsize=4096)
def meaning_of(name: str) -> Meaning | None:
    """None for a name that has nothing to do with credentials."""
    if len(name) > 100:
        return None
    if name.lower() in ("value", "string_value", "stringvalue"):  # protobuf wraps a value of any type in the latter
        return Meaning(Kind.VALUE, "value")
    # The second reading is for odd letter case, such as `PassWord`.
    return _meaning(_words(name)) or _meaning(_words(name.lower()))


def _meaning(words: list[str]) -> Meaning | None:
    joined = "".join(words)
    if joined.endswith("accesskeyid"):
        return Meaning(Kind.CERTAIN, "key")
    if joined == "icepwd":  # it is void once its WebRTC call ends, and a client rejects an answer without it
        return None
    if joined == "clienttoken":  # AWS's is a UUID for idempotency and Vault's is a credential, so it is judged as a key
        return Meaning(Kind.POSSIBLE, "key")
    if _PAGE_LINKS.fullmatch(joined):
        return Meaning(Kind.HANDLE, "link")
    end = len(words)
    while end > 1 and words[end - 1] in _ENCODINGS:
        end -= 1
    if meaning := _by_last_word(words[:end], is_content=end < len(words)):
        return meaning
    # In `API_KEY_STAGING` the last word only says which key it is.
    if words and words[-1] not in _DESCRIPTIONS:
        for cut in range(1, end):
            inner = _by_last_word(words[:cut], is_content=False)
            if inner and inner.kind in (Kind.CERTAIN, Kind.LIKELY):
                return Meaning(Kind.POSSIBLE, "key")
    return None


def _by_last_word(words: list[str], *, is_content: bool) -> Meaning | None:
    found = _NOUN.search(words[-1]) if words else None
    if not found:
        return None
    noun, glued = found[1], words[-1][: found.start()]
    if noun in _PASSWORDS or (noun == "secret" and is_content):
        kind: Kind | None = Kind.CERTAIN
    else:
        kind = _by_qualifiers(noun, words[:-1], glued)
    if kind and found[2] and not is_content:  # a list under a plural is as often of names, or of a tokenizer's pieces
        kind = Kind.LIKELY if kind in (Kind.CERTAIN, Kind.LIKELY) else None
    return Meaning(kind, "password" if noun in _PASSWORDS or noun in ("pwd", "pass") else noun) if kind else None


def _by_qualifiers(noun: str, before: list[str], glued: str) -> Kind:
    """`glued` is what stands before the noun in the same word, as in `APIKEY` or `monkey`."""
    certain = _CERTAIN_QUALIFIERS.get(noun, frozenset())
    if glued:
        known = [word for word in certain | _LIKELY_QUALIFIERS | _DATA_KEYS if len(word) > 2 or word == glued]
        glued = max(filter(glued.endswith, known), key=len, default=glued)
        before = [*before, glued]
    if not before:
        return Kind.BARE if noun in ("key", "token", "sig", "assertion") else _KIND_OF_NOUN[noun]
    if before[-1] in certain:
        return Kind.CERTAIN
    if noun in ("key", "token"):
        data_words = _DATA_KEYS if noun == "key" else _DATA_TOKENS
        for word in reversed(before):
            if word in _LIKELY_QUALIFIERS:
                return Kind.LIKELY
            # `image_key` names an image, but `IMAGE_GATEWAY_KEY` does not.
            if word in data_words and (word == before[-1] or word in ("next", "public", "page")):
                return Kind.HANDLE
    return _KIND_OF_NOUN[noun]


@lru_cache(maxsize=4096)
def groups_credentials(name: str) -> bool:
    """Whether the object under `name` keeps credentials under names of the user's choice."""
    return name.lower().endswith(("secrets", "credentials", "api_keys", "apikeys")) or name in ("env", "env_vars")


def describes(name: str) -> bool:
    """Whether `name` is that of an id, a hash or the like."""
    return not _DESCRIPTIONS.isdisjoint(_words(name)[-1:])


def is_data_by_context(noun: str, parent: str, neighbours: list[str]) -> bool:
    """Whether the fields around a bare `key` or `token` show it to be a cursor, a citation or a file's name."""
    last = "".join(_words(parent)[-1:])
    if last in _DATA_PARENTS or last.removesuffix("s") in _DATA_PARENTS or parent.lower().startswith("pag"):
        return True
    telling = _DATA_NEIGHBOURS.get(noun)
    return telling is not None and any(telling.fullmatch("".join(_words(name))) for name in neighbours)
