"""Prepare one sample for each row of a table, and read its derived columns back from the batch."""

import numpy as np
import pyarrow as pa

import eventbatch as eb
from eventbatch.devices import open_backend
from eventbatch.join.source_tables import Relations
from eventbatch.pipeline.open import open_tables
from eventbatch.read.arrow import to_arrow
from eventbatch.spec.model import resolve


def spec_of(texts, encoding="raw", **samples):
    derive = {f"d{number}": text for number, text in enumerate(texts)}
    return {
        "samples": {"entity": "key", "derive": derive, **samples},
        "inputs": {"own": {"kind": "columns", "sample": dict.fromkeys(derive, encoding)}},
    }


def with_keys(rows):
    rows = pa.table(rows)
    return rows.append_column("key", pa.array(np.arange(len(rows))))


def values_of(batch, name):
    own = batch.inputs["own"]
    pairs = zip(own["values"][name].tolist(), own["present"][name].tolist(), strict=True)
    return [value if is_present else None for value, is_present in pairs]


def derived(text, rows, device="cpu", **samples):
    """Return a derived column as Python's values, before any encoding. `rows` are columns, or a file with a `key`."""
    spec = resolve(eb.Spec.load(spec_of([text], **samples)))
    readers = open_tables(spec, {}, with_keys(rows) if isinstance(rows, dict | pa.Table) else rows)
    backend = open_backend(device)

    def compute():
        relations = Relations(readers, backend)
        column = relations[None].columns["d0"]
        relations[None].check_derived_values()
        return to_arrow(column, backend).to_pylist()

    with backend.workspace():
        return compute()
