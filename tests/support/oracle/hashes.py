"""The hashes that all randomness comes from. Any good ones would do, so these alone are eventbatch's, restated."""

import hashlib

MASKS, WINDOWS, DROPOUT, NEGATIVES = 1, 9, 21, 22


def is_missing(value):
    return value is None or value != value


def mix(word):
    word = (word + 0x9E3779B97F4A7C15) % 2**64
    word = (word ^ word >> 30) * 0xBF58476D1CE4E5B9 % 2**64
    word = (word ^ word >> 27) * 0x94D049BB133111EB % 2**64
    return word ^ word >> 31


def chain(key, *parts):
    for part in parts:
        key = mix(key ^ part % 2**64)
    return key


def named(key, name):
    return chain(key, int.from_bytes(hashlib.sha256(name.encode()).digest()[:8], "little"))


def hash_of(value):
    if isinstance(value, list):
        return (1 + sum(mix(hash_of(item) ^ mix(place)) for place, item in enumerate(value))) % 2**64
    if is_missing(value):
        return 0
    value = int(value) if isinstance(value, float) and value.is_integer() else value
    spelling = str(value).lower() if isinstance(value, bool) else str(value)
    return mix(sum(mix(place << 8 | byte) for place, byte in enumerate(spelling.encode())) % 2**64)


def draw(key, counter):
    """Return 32 random bits."""
    bits = (counter * 0x9E3779B9 ^ key) % 2**32
    bits = (bits ^ bits >> 16) * 0x7FEB352D % 2**32
    return (bits ^ bits >> 15) * 0x846CA68B % 2**32


def is_below(bits, share):
    return bits < round(share * 2**32)
