"""Follow links, apply filters, and join every table to the samples' entities, as things stood at each cut-off.

In come the spec's `tables` and `samples`, with the typed columns that `read` gives. Out goes a `Database`
(`database.py`). Later stages know nothing of links or filters: a linked column is one more column under its dotted
name, a row that is left out has the entity -1, and a late row has a `known` time.

One rule keeps the future out. Each sample has a last time that it may see, `visible_until`, and it sees a row or a
version of a value only if that became known at or before this time.

Start with `source_tables.py`. `pipeline/join.py` calls the steps in order.

- What the spec says: `table_options.py`, `sample_options.py`, `where.py`, `splits.py`, `schema.py`,
  `schema_checks.py`.
- Reading: `readers.py`, `own_columns.py`, `source_tables.py`, `row_times.py`.
- Links: `links.py`, `rows_by_key.py`, `linked_columns.py`, `versions.py`.
- Derived columns: `derived_columns.py`, and the language in `expressions/`.
- Filters and late rows: `visibility.py`, `conditions.py`, `precision.py`, `frequent_keys.py`, `hidden_rows.py`.
- Joining: `entities.py`, `left_out.py`, `second_keys.py`, `ties.py`, `make_lookup_tables.py`.
- The results: `database.py`, `table_rows.py`, `lookup_tables.py`, `sample_index.py`, `label_bounds.py`.
"""
