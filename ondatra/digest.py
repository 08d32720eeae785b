"""A short, stable name for plain data, to tell whether it is the same as last time."""

import hashlib

import msgspec


def digest(*parts: object) -> str:
    return hashlib.blake2b(msgspec.json.encode(parts, enc_hook=str, order="deterministic"), digest_size=16).hexdigest()
