"""Other shapes of input on the `bank` workload, and a per-sample torch Dataset for the nested one."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import torch

import eventbatch as eb
from benches.baselines import BATCH_SIZE, FIELDS, IGNORE, MASK, Windows

CALENDAR = ("hour", "weekday", "day")
RATES = {"token_rate": 0.15, "event_rate": 0.1, "field_rate": 0.1}


def variants(folder: Path) -> dict[str, dict[str, Any]]:
    """Return the workload's spec in each shape. All are packed."""
    spec = eb.Spec.load(folder / "bank.yaml").to_dict()
    plain = spec["inputs"]["history"] | {"layout": "packed"}
    tables, mlm = list(plain["events"]), spec["targets"]
    times = {"age": {"time": {"kind": "age", "soft_log": True}}} | {part: {"time": part} for part in CALENDAR}
    nested = {
        "kind": "nested",
        "token_layout": "packed",
        "extras": ["field_ids"],
        "columns": dict.fromkeys(tables, times),
    }
    next_token = {"next": {"kind": "next_token", "input": "history"}}
    shapes = {
        "plain": (plain, mlm),
        "a limit for each table": (plain | {"limits": dict(zip(tables, (128, 96, 32), strict=True))}, mlm),
        "random windows": (plain | {"keep": "random"}, mlm),
        "markers and next tokens": (plain | {"markers": {"before": "bos", "after_each": "sep"}}, next_token),
        "composite": (plain | {"kind": "composite", "top_k": 50_000}, next_token),
        "columns": (plain | {"kind": "columns"}, {}),
        "nested": (plain | nested, {"mlm": {"kind": "masked", "input": "history", **RATES}}),
    }
    return {name: spec | {"inputs": {"history": part}, "targets": targets} for name, (part, targets) in shapes.items()}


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
