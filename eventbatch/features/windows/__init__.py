"""Aggregates over a window of time before or after each sample's cut-off, and schedules of cut-offs.

The joined tables come in. The samples table goes out with one more column for each aggregate, which is then encoded
as any column is. Start at `columns.py`, and then read `window_ranges.py`, which holds the idea that the rest uses.

- Which rows a window holds: `sample_windows.py`, `find_windows.py`, `window_ranges.py`, `window_rows.py`.
- One value of them: `reductions.py`, `sums.py`, `digits.py`, `values.py`.
- Labels, where the data ends: `labels.py`, `follow_up.py`.
- Other shapes: `per_id.py` has a value for each id, `event_labels.py` for each event, and `items.py` for each item.
- Cut-offs: `schedules.py`, `random_cutoffs.py`.
"""
