"""`Preview`: plain data that shows itself as tables, in a terminal or a notebook."""

import io
import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import groupby
from typing import Any, NamedTuple

from rich.box import SIMPLE_HEAD
from rich.console import Console, RenderableType
from rich.table import Column, Table
from rich.text import Text

from eventbatch.preview.cells import format_cell, format_source, format_value
from eventbatch.preview.markup import as_html, table, tag
from eventbatch.preview.text import visible

_PIPED_WIDTH = 160
_MIN_SOURCE_WIDTH = 20
_MAX_COLUMNS = 4
"""A sheet with more columns is shown as several grids."""


@dataclass(frozen=True)
class _Grid:
    """A table of text, which can be shown in a terminal or as HTML."""

    title: str
    header: list[str]
    rows: list[list[str]]

    def in_terminal(self) -> Iterator[RenderableType]:
        if self.title:
            yield Text(self.title, "bold")
        if self.rows:
            stripes = ["", "cyan"] if "source" in self.header else None
            shown = Table(*map(self._column, self.header), box=SIMPLE_HEAD, show_edge=False, row_styles=stripes)
            for row in self.rows:
                shown.add_row(*map(Text, row))
            yield shown
        yield Text()

    def _column(self, name: str) -> Column:
        if name == "source":
            return Column(Text(name), overflow="fold", min_width=_MIN_SOURCE_WIDTH)
        if "slot" in self.header:
            # If a slot's line wrapped, it would no longer stand beside its label.
            return Column(Text(name), no_wrap=True)
        return Column(Text(name), overflow="fold")


class _Section(NamedTuple):
    heading: str
    lines: list[str]
    grids: list[_Grid]


def _grids_of(sheet: Mapping[str, Any]) -> Iterator[_Grid]:
    rows = sheet["rows"]
    name = visible(sheet["name"])
    if sheet["slots"] == 1 and "source" not in rows[0]:
        lines = [[visible(column), format_cell(column, cell)] for column, cell in rows[0]["cells"].items()]
        yield _Grid(name, ["key", "value"], lines)
        return

    title = f"{name}: {sheet['slots']:,} slots"
    if len(rows) < sheet["slots"]:
        title = f"{name}: the last {len(rows)} of {sheet['slots']:,} slots"
    columns = list(rows[0]["cells"]) if rows else []
    has_sources = any("source" in row for row in rows)
    yield _slot_grid(title, rows, columns[:_MAX_COLUMNS], with_sources=has_sources)
    for first in range(_MAX_COLUMNS, len(columns), _MAX_COLUMNS):
        yield _slot_grid(f"{name}, continued", rows, columns[first : first + _MAX_COLUMNS], with_sources=False)


def _slot_grid(title: str, rows: list[dict[str, Any]], columns: list[str], *, with_sources: bool) -> _Grid:
    """Lay out some columns of a sheet. The slots of one source row share a row of the grid, with a line each."""
    header = ["slot", *map(visible, columns)]
    if with_sources:
        header.insert(0, "source")

    grid_rows = []
    for source, grouped in groupby(rows, lambda row: row.get("source")):
        run = list(grouped)
        cells = [format_source(source)] if with_sources else []
        cells.append("\n".join(str(row["slot"]) for row in run))
        for column in columns:
            cells.append("\n".join(format_cell(column, row["cells"][column]) for row in run))
        grid_rows.append(cells)
    return _Grid(title, header, grid_rows)


def _sample_section(sample: Mapping[str, Any]) -> _Section:
    identity = {key: sample[key] for key in ("entity_id", "cutoff", "split", "tile") if sample.get(key) is not None}
    lines = [format_source(source) for source in sample["sources"]]
    for name, keys in sample.get("candidate_id", {}).items():
        lines.append(f"{visible(name)} has {format_value(keys)}")
    grids = [grid for sheet in sample["sheets"] for grid in _grids_of(sheet)]
    return _Section(f"Sample {sample['position']}: {format_value(identity)}", lines, grids)


class Preview:
    """`Dataset.preview` returns this. Print it, or let a notebook show it."""

    def __init__(self, content: dict[str, Any]) -> None:
        self._content = content

    def to_dict(self) -> dict[str, Any]:
        """Return the same content as plain data, with no value shortened."""
        return self._content

    def to_json(self) -> str:
        """Return the same content as JSON text, with no value shortened."""
        return json.dumps(self._content, indent=2, allow_nan=False)

    def _sections(self) -> Iterator[_Section]:
        for sample in self._content["samples"]:
            yield _sample_section(sample)
        rows = [[visible(tensor["name"]), str(tensor["shape"]), tensor["dtype"]] for tensor in self._content["tensors"]]
        yield _Section("The tensors of a loader's first batch", [], [_Grid("", ["name", "shape", "dtype"], rows)])
        if self._content["notes"]:
            yield _Section("Notes", [visible(note) for note in self._content["notes"]], [])

    def __rich_console__(self, *_: object) -> Iterator[RenderableType]:
        # Rich never reads a `Text` as markup, as it would a plain string.
        for section in self._sections():
            yield Text(section.heading, "bold underline")
            yield from map(Text, section.lines)
            yield Text()
            for grid in section.grids:
                yield from grid.in_terminal()

    def __repr__(self) -> str:
        output = io.StringIO()
        Console(file=output, width=_PIPED_WIDTH, force_terminal=False, force_jupyter=False).print(self)
        lines = output.getvalue().rstrip().split("\n")
        return "\n".join(line.rstrip() for line in lines)

    def _repr_html_(self) -> str:
        page = tag("div", style="white-space: pre-line; text-align: left")
        for section in self._sections():
            page.append(tag("h4", section.heading))
            page.extend([tag("p", line) for line in section.lines])
            for grid in section.grids:
                page.append(tag("b", grid.title))
                page.append(table(grid.header, grid.rows))
        for cell in (*page.iter("td"), *page.iter("th")):
            cell.set("style", "white-space: pre-line; text-align: left; vertical-align: top")
        # Notebooks would read the text between two dollar signs as a formula.
        page.set("class", "tex2jax_ignore mathjax_ignore")
        return as_html(page)
