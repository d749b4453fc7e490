"""Numbering millions of text ids, which is most of the time that reading an edge list takes.

Arrow and pandas look ids up one by one, and wait for memory at each. A compiled table lets those
waits overlap, which is several times faster.
"""

from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import accumulate
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from zoo.importing import late

# With fewer ids, the time saved is less than Numba takes to load.
_MANY = 1_000_000
_BLOCK = 1 << 16
_LONGEST = 64
_LIKELY = 2_000_000  # distinct ids for which there is room from the start
_SLOTS_PER_KEY = 2


def number_text(
    columns: list[pa.ChunkedArray], first: pa.ChunkedArray | None = None
) -> tuple[list[np.ndarray], pa.Array]:
    """(codes, values) for text columns of one length.

    Values count up as they are met: in `first`, then in the columns row by row.
    """
    rows, count = len(columns[0]), len(columns)
    every = columns if first is None else [first, *columns]
    longest = max(pc.max(pc.binary_length(column)).as_py() or 0 for column in every)
    if longest > _LONGEST or sum(map(len, every)) < _MANY or not rows:
        joined = pa.chunked_array([c for column in every for c in column.chunks], columns[0].type)
        lead = len(joined) - rows * count
        order = np.arange(len(joined))
        order[lead:] = order[lead:].reshape(count, rows).T.flatten()
        encoded = joined.cast(pa.large_string()).take(order).combine_chunks().dictionary_encode()
        flat = encoded.indices.to_numpy()[lead:].reshape(rows, count)
        return [flat[:, j].astype(np.int64) for j in range(count)], encoded.dictionary

    table = _HashTable(longest)
    if first is not None:
        table.number_columns([first])
    return list(table.number_columns(columns)), table.values()


class _HashTable:
    def __init__(self, longest: int) -> None:
        self.loops, self.size = late("zoo.compiled.hashing"), 0
        self.words = -(-(longest + self.loops.SPARE_BYTES) // 8)
        self.look_up = self.loops.look_up(self.words)
        self.slots = self.entries = np.zeros((0, self.words), np.uint64)

    def number_columns(self, columns: list[pa.ChunkedArray]) -> np.ndarray:
        codes, workers = np.empty((len(columns), len(columns[0])), np.int64), min(pa.cpu_count(), 4)
        table = pa.table(columns, names=[str(j) for j in range(len(columns))])
        batches = list(filter(len, table.to_batches(_BLOCK)))
        starts = list(accumulate(map(len, batches), initial=0))
        look_up = partial(self._look_up, codes)
        self._make_room(min(len(table) // 4 + 1, _LIKELY))
        with ThreadPoolExecutor(workers) as pool:
            # Threads only look keys up. New keys are added in between, in the order of the rows.
            for at in range(0, len(batches), workers):
                wave = (batches[at : at + workers], starts[at : at + workers])
                for keys, new, start in list(pool.map(look_up, *wave)):
                    self._make_room(len(new) * len(columns))
                    self.size = self.loops.complete(
                        self.slots, self.entries, self.size, keys, new, codes, start
                    )
        return codes

    def values(self) -> pa.Array:
        ends, content = self.loops.texts(self.entries[: self.size].view(np.uint8))
        return pa.LargeStringArray.from_buffers(self.size, *map(pa.py_buffer, (ends, content)))

    def _look_up(self, codes: np.ndarray, batch: pa.RecordBatch, start: int) -> tuple[Any, ...]:
        """The batch's keys, the rows in which one is new, and `start`."""
        codes = codes[:, start : start + len(batch)]
        keys = np.empty((batch.num_columns, len(batch), self.words), np.uint64)
        for text, own, out in zip(batch.columns, keys, codes, strict=True):
            _, ends, content = text.buffers()
            kind = np.int64 if pa.types.is_large_string(text.type) else np.int32
            ends = np.frombuffer(ends, kind)[text.offset : text.offset + len(text) + 1]
            used = np.frombuffer(content or b"", np.uint8)[ends[0] : ends[-1]]
            padded = np.concatenate([used, np.zeros(8 * self.words, np.uint8)])
            windows: Any = np.ndarray(len(padded) - 7, np.uint64, padded, strides=(1,))
            self.look_up(ends.astype(np.int64), windows, self.slots, own, out)
        return keys, np.flatnonzero(codes.min(0) < 0), start

    def _make_room(self, more: int) -> None:
        if self.size + more > len(self.entries):
            known, room = self.entries[: self.size], 1 << (self.size + more).bit_length()
            self.slots = np.zeros((_SLOTS_PER_KEY * room, self.words), np.uint64)
            self.entries = np.empty((room, self.words), np.uint64)
            self.entries[: self.size] = known
            self.loops.refill(self.slots, known)
