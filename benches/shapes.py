"""Other shapes of input on the `bank` workload."""

from pathlib import Path
from typing import Any

import eventbatch as eb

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
