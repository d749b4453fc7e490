"""A hash table of texts, with open addressing.

A key is a row of words: the text, zeros, a byte for its length and four for its number, counted
from 1. So one read from memory both checks a key and numbers it. An empty slot is all zeros.
"""

from functools import cache
from typing import Any

import numpy as np

from zoo.compiled.jit import helper, jit, loop, unsigned
from zoo.compiled.registers import prefetch

SPARE_BYTES = 5
_TEXT = np.uint64(2**32 - 1)  # the part of the last word that is not the number
_HALF, _LENGTH = np.uint64(32), np.uint64(24)
_MASKS = np.array([256**count - 1 for count in range(9)], np.uint64)
# Keys are looked up this long after their slots were asked for, so that the waits overlap.
_AHEAD = 32


@cache
def look_up(words: int) -> Any:
    """A loop that writes each text to `keys`, and its position, or -1, to `codes`.

    `windows[i]` is the word that starts at byte `i`, and `ends` bounds the texts, as in Arrow.
    """

    def look_up(ends: Any, windows: Any, slots: Any, keys: Any, codes: Any) -> None:
        for row in range(len(keys)):
            start, length = ends[row] - ends[0], ends[row + 1] - ends[row]
            for word in range(words):
                mask = _MASKS[unsigned(min(max(length - 8 * word, 0), 8))]
                keys[row, word] = windows[unsigned(start + 8 * word)] & mask
            keys[row, words - 1] |= unsigned(length) << _LENGTH
        homes = np.zeros(len(keys) + _AHEAD, np.uint64)
        for row in range(len(keys)):
            homes[row] = _home(slots, keys, row, words)
        for row in range(len(keys)):
            prefetch(slots, np.int64(homes[row + _AHEAD]) * words)
            at = _find(slots, keys, row, homes[row], words)
            codes[row] = np.int64(slots[at, words - 1] >> _HALF) - 1

    return jit(look_up, words)


@loop
def complete(slots: Any, entries: Any, size: int, keys: Any, rows: Any, codes: Any, at: int) -> int:
    """Numbers the keys in these `rows` of (columns, rows, words), and returns the new size.

    Their codes stand in `codes` from row `at`. There must be room for all of them.
    """
    columns, _, words = keys.shape
    for step, row in enumerate(rows):
        for column in range(columns):
            own, later = keys[column], rows[min(step + _AHEAD // 2, len(rows) - 1)]
            prefetch(slots, np.int64(_home(slots, own, later, words)) * words)
            slot = _find(slots, own, row, _home(slots, own, row, words), words)
            if not slots[slot, words - 1]:
                for word in range(words):
                    slots[slot, word] = entries[size, word] = own[row, word]
                size += 1
                slots[slot, words - 1] |= unsigned(size) << _HALF
            codes[column, at + row] = np.int64(slots[slot, words - 1] >> _HALF) - 1
    return size


@loop
def refill(slots: Any, entries: Any) -> None:
    """Puts distinct keys into an empty table."""
    words = entries.shape[1]
    for row in range(len(entries)):
        at = _find(slots, entries, row, _home(slots, entries, row, words), words)
        for word in range(words):
            slots[at, word] = entries[row, word]
        slots[at, -1] |= unsigned(row + 1) << _HALF


@loop
def texts(entries: Any) -> Any:
    """Arrow's offsets and bytes, from keys that are given as rows of bytes."""
    ends, content = np.zeros(len(entries) + 1, np.int64), np.empty(entries.size, np.uint8)
    for row in range(len(entries)):
        ends[row + 1] = ends[row] + entries[row, -SPARE_BYTES]
        for at in range(entries.shape[1]):
            content[unsigned(ends[row] + at)] = entries[row, at]
    return ends, content[: ends[-1]]


@helper
def _home(slots: Any, keys: Any, row: int, words: int) -> Any:
    mixed = unsigned(0)
    for word in range(words):
        mixed = (mixed ^ keys[row, word]) * unsigned(0x9E3779B97F4A7C15)
        mixed ^= mixed >> _HALF
    return (mixed * unsigned(0xBF58476D1CE4E5B9) >> _HALF) & unsigned(len(slots) - 1)


@helper
def _find(slots: Any, keys: Any, row: int, at: Any, words: int) -> Any:
    """The slot that holds the key, or the empty one that would."""
    last = unsigned(words - 1)
    while True:
        other = (slots[at, last] ^ keys[row, last]) & _TEXT
        for word in range(last):
            other |= slots[at, word] ^ keys[row, word]
        if not other or not slots[at, last]:
            return at
        at = (at + unsigned(1)) & unsigned(len(slots) - 1)
