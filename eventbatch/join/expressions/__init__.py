"""The language of `derive` and `where`: a subset of SQL's row-wise expressions, with DuckDB's meaning.

In comes an expression's text, and the columns that it names. Out goes one column. Nothing here knows of tables, links
or cut-offs: `join/derived_columns.py` adds those.

Start with `evaluation.py`, which has an example.

- Text to tree: `parsing.py`, the only module that imports sqlglot, and `syntax.py`. `written.py` serves the spec.
- What is computed with: `values.py` and `scope.py`. `inputs.py` makes values of columns, and `outputs.py` goes back.
- Types: `casts.py`, `from_text.py`, `to_text.py`, `coercion.py`.
- The functions, listed in `functions.py`: `arithmetic.py`, `rounding.py`, `logic.py`, `text.py`, `times.py`,
  `time_parts.py`. `integers.py` and `gregorian.py` have the arithmetic that they share.
"""
