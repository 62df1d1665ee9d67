"""Tell the user what the samples turned out like, since a wrong window or table shows there first."""

import logging

import numpy as np

from eventbatch.backend.picks import NEVER
from eventbatch.histories.history import History
from eventbatch.loading.contents import Contents
from eventbatch.pipeline.joining import Joined
from eventbatch.pipeline.windows import last_observed
from eventbatch.spec import Spec
from eventbatch.store.fields import Field
from eventbatch.targets.future import SampleTarget

_log = logging.getLogger("eventbatch")


def warn_of_late_cutoffs(spec: Spec, joined: Joined) -> None:
    """A history that stops short of its cut-off looks like an entity that fell silent."""
    database = joined.database
    read = dict.fromkeys((origin.aggregate or origin).table for origin in spec._input_origins())
    horizons = database.last_horizons
    for name in read if database.samples.times is not None else ():
        if name is not None and spec.tables[name].has_events:
            end = last_observed(spec, name, joined.relations)
            if end != NEVER and (late := int((horizons > end).sum())):
                _log.warning(
                    "tables.%s: ends at %s, and %d of %d cut-offs are later. If no rows are missing, say how far it "
                    "goes with `observed_until`.",
                    *(name, end if database.clock == "ticks" else np.datetime64(end, database.clock)),
                    *(late, len(horizons)),
                )


def log_rates(spec: Spec, contents: Contents) -> None:
    """For each split: how many histories are empty, how many samples have each label, and its mean."""
    if not _log.isEnabledFor(logging.INFO):
        return
    parts, fields = contents.built.parts, spec._fields()
    counts = {name: part.sizes.counts for name in spec.inputs if isinstance(part := parts.get(name), History)}
    columns = {
        c.address[1:]: contents.backend.fetch(c.data) for c in contents.sample_columns if c.address[0] == "targets"
    }
    lists = {
        key: part.sizes.pieces[-1]
        for name, target in spec.targets.items()
        for key in (f"{name}.{field.name}" for field in fields[name] if isinstance(target, SampleTarget))
        if isinstance(part := parts.get(key), History)
    }
    for split in contents.samples.splits or [None]:
        rows, told = contents.samples.rows(split), []
        for name in counts if len(rows) else ():
            told.append(f"{name}: {np.mean(counts[name][rows] == 0):.1%} empty")
        for name, key, *field in columns if len(rows) else ():
            if key == "present":
                own = next(each for each in reversed(fields[name]) if not field or each.name == field[0])
                values, present = columns[name, "values", *field][rows], columns[name, key, *field][rows]
                told.append(f"{'.'.join([name, *field])}: {_label_rate(own, values, present)}")
        for name, sizes in lists.items() if len(rows) else ():
            told.append(f"{name}: {np.mean(sizes[rows] > 0):.1%} labelled, {sizes[rows].mean():.4g} values a sample")
        _log.info("%s: %s", split or "all", "; ".join([f"{len(rows):,} samples", *told]))


def _label_rate(field: Field, values: np.ndarray, present: np.ndarray) -> str:
    rate = f"{present.mean():.1%} labelled"
    if not present.any():
        return rate
    if field.encoding.gives_ids:
        return f"{rate}, {np.unique(values[present], return_counts=True)[1].max() / present.sum():.1%} in the top class"
    with np.errstate(all="ignore"):
        return f"{rate}, mean {values[present].mean(dtype=np.float64):.4g}"
