"""What a good engineer writes by hand for the `bank` workload.

Each loader but the last yields (ids, labels, valid) for shuffled, padded batches of 256 samples.
None has unknown ids, saved state, sharding or reproducible masks.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numba
import numpy as np
import polars as pl
import torch

from benches.shapes import RATES

TABLES = ("transactions", "app_events", "messages")
CATEGORIES = ("c10", "c300", "c20k")
MAX_EVENTS, BATCH_SIZE, FIELDS = 256, 256, 4
PAD, MASK, IGNORE, RATE = 0, 1, -100, 0.15

Batch = tuple[torch.Tensor, torch.Tensor, torch.Tensor]


@dataclass(frozen=True)
class Windows:
    """Sample `i` is `tokens[start[i]:stop[i]]`."""

    tokens: np.ndarray
    start: np.ndarray
    stop: np.ndarray
    cutoffs: np.ndarray | None = None
    times: np.ndarray | None = None
    tables: np.ndarray | None = None


def prepare_with_polars(folder: Path, *, with_times: bool = False) -> Windows:
    parts, next_id = [], 2
    for name in TABLES:
        frame, columns = pl.read_parquet(folder / f"{name}.parquet"), []
        for field in CATEGORIES:
            words = frame[field].unique().sort()
            columns.append(frame[field].cast(pl.Enum(words)).to_physical().cast(pl.Int32) + next_id)
            next_id += len(words)
        x = frame["x"].to_numpy()
        cuts = np.nanquantile(x, np.arange(1, 32) / 32)
        columns.append(pl.Series("x", np.where(np.isnan(x), 32, np.searchsorted(cuts, x)) + next_id, pl.Int32))
        next_id += 33
        columns += [pl.lit(len(parts), pl.Int64).alias("table")] * with_times
        parts.append(frame.select("user_id", "ts", *columns))
    events = pl.concat(parts).sort("user_id", "ts", maintain_order=True)
    index = events.select("user_id", "ts").with_row_index("row")
    index = index.with_columns(first=pl.col("row").min().over("user_id"))
    samples = pl.read_parquet(folder / "samples.parquet").sort("user_id", "cutoff")
    found = samples.join_asof(index, left_on="cutoff", right_on="ts", by="user_id", check_sortedness=False)
    stop = found["row"].to_numpy().astype(np.int64) + 1
    start = np.maximum(stop - MAX_EVENTS, found["first"].to_numpy())
    tokens = events.select(*CATEGORIES, "x").to_numpy(order="c").ravel()
    more = (found["cutoff"], events["ts"], events["table"]) if with_times else ()
    return Windows(tokens, FIELDS * start, FIELDS * stop, *(np.array(each.to_physical()) for each in more))


def shuffled_batches(windows: Windows, rng: np.random.Generator) -> list[np.ndarray]:
    count = len(windows.start)
    return np.split(rng.permutation(count), range(BATCH_SIZE, count, BATCH_SIZE))


def per_sample(windows: Windows) -> Iterable[Batch]:
    """The usual torch Dataset with `pad_sequence` and masking in the collate function."""

    class Histories(torch.utils.data.Dataset):
        def __len__(self) -> int:
            return len(windows.start)

        def __getitem__(self, i: int) -> torch.Tensor:
            return torch.from_numpy(windows.tokens[windows.start[i] : windows.stop[i]])

    def collate(rows: list[torch.Tensor]) -> Batch:
        ids = torch.nn.utils.rnn.pad_sequence(rows, batch_first=True).long()
        valid = ids != PAD
        hidden = (torch.rand(ids.shape) < RATE) & valid
        return ids.masked_fill(hidden, MASK), ids.masked_fill(~hidden, IGNORE), valid

    return torch.utils.data.DataLoader(Histories(), BATCH_SIZE, shuffle=True, collate_fn=collate)


def whole_batch(windows: Windows) -> Iterator[Batch]:
    """Tuned NumPy: one pass a batch, random draws for real tokens only."""
    rng = np.random.default_rng(0)
    for rows in shuffled_batches(windows, rng):
        start, stop = windows.start[rows], windows.stop[rows]
        lengths = (stop - start).astype(np.int16)
        valid = np.arange(lengths.max(), dtype=np.int16) < lengths[:, None]
        ids, labels = np.zeros(valid.shape, np.int64), np.full(valid.shape, IGNORE)
        ids[valid] = np.concatenate([windows.tokens[a:b] for a, b in zip(start.tolist(), stop.tolist(), strict=True)])
        real = np.flatnonzero(valid)
        hidden = real[np.flatnonzero(rng.integers(0, 65536, len(real), np.uint16) < int(RATE * 65536))]
        labels.ravel()[hidden] = ids.ravel()[hidden]
        ids.ravel()[hidden] = MASK
        yield torch.from_numpy(ids), torch.from_numpy(labels), torch.from_numpy(valid)


@numba.njit(nogil=True)
def _fill(tokens, start, stop, seed, ids, labels, valid):
    threshold = np.uint32(RATE * 2**32)
    for row in range(len(start)):
        source, length = tokens[start[row] : stop[row]], stop[row] - start[row]
        row_ids, row_labels, key = ids[row], labels[row], np.uint32(seed + row * 1024)
        for i in range(length):
            h = np.uint32(key + np.uint32(i))
            h = np.uint32(np.uint32(h ^ (h >> 16)) * np.uint32(0x7FEB352D))
            h = np.uint32(np.uint32(h ^ (h >> 15)) * np.uint32(0x846CA68B))
            row_ids[i] = MASK if h < threshold else source[i]
            row_labels[i] = source[i] if h < threshold else IGNORE
        row_ids[length:], row_labels[length:] = PAD, IGNORE
        valid[row, :length], valid[row, length:] = True, False


def fused_numba(windows: Windows) -> Iterator[Batch]:
    """One compiled pass: about the limit of one CPU core."""
    rng = np.random.default_rng(0)
    for rows in shuffled_batches(windows, rng):
        start, stop = windows.start[rows], windows.stop[rows]
        shape = len(rows), (stop - start).max()
        out = np.empty(shape, np.int64), np.empty(shape, np.int64), np.empty(shape, bool)
        _fill(windows.tokens, start, stop, int(rng.integers(2**32)), *out)
        yield torch.from_numpy(out[0]), torch.from_numpy(out[1]), torch.from_numpy(out[2])


def nested_per_sample(windows: Windows) -> Iterable[dict[str, torch.Tensor]]:
    """The `nested` variant's tensors, the usual way. All that does not depend on the sample is made beforehand."""
    tokens, times = torch.from_numpy(windows.tokens), torch.from_numpy(windows.times)
    fields = torch.from_numpy((windows.tables[:, None] * FIELDS + np.arange(FIELDS)).ravel())
    stamps = windows.times.astype("datetime64[us]")
    days = stamps.astype("datetime64[D]")
    parts = (
        (stamps - days) // np.timedelta64(1, "h"),
        (days.view(np.int64) + 3) % 7,
        days - days.astype("datetime64[M]"),
    )
    calendar = torch.from_numpy(np.stack([part.astype(np.int64) for part in parts]))

    class Histories(torch.utils.data.Dataset):
        def __len__(self) -> int:
            return len(windows.start)

        def __getitem__(self, i: int) -> dict[str, torch.Tensor]:
            start, stop = int(windows.start[i]), int(windows.stop[i])
            events = slice(start // FIELDS, stop // FIELDS)
            ids, field_ids = tokens[start:stop], fields[start:stop]
            hidden = torch.rand(len(ids)) < RATES["token_rate"]
            hidden |= (torch.rand(len(ids) // FIELDS) < RATES["event_rate"]).repeat_interleave(FIELDS)
            hidden |= (torch.rand(3 * FIELDS) < RATES["field_rate"])[field_ids]
            ages = 8 * torch.log1p((int(windows.cutoffs[i]) - times[events]) / 8e6)
            return {"ids": ids, "field_ids": field_ids, "hidden": hidden, "age": ages, "calendar": calendar[:, events]}

    def collate(samples: list[dict[str, torch.Tensor]]) -> dict[str, torch.Tensor]:
        batch = {key: torch.cat([sample[key] for sample in samples], -1) for key in samples[0]}
        ids, hidden, counts = batch["ids"].long(), batch.pop("hidden"), torch.tensor([len(s["age"]) for s in samples])
        offsets, owner = torch.nn.functional.pad(counts.cumsum(0), (1, 0)), torch.repeat_interleave(counts)
        return batch | {
            "ids": ids.masked_fill(hidden, MASK),
            "labels": ids.masked_fill(~hidden, IGNORE),
            "lengths": torch.full_like(owner, FIELDS),
            "cu_seqlens": torch.arange(0, len(ids) + 1, FIELDS, dtype=torch.int32),
            "event_cu_seqlens": offsets.int(),
            "owner": owner,
            "position_ids": torch.arange(len(owner)) - offsets[owner],
        }

    return torch.utils.data.DataLoader(Histories(), BATCH_SIZE, shuffle=True, collate_fn=collate)
