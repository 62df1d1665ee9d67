"""Give each row of a table the value of a column that lies behind links, without showing any sample the future.

How a link is followed depends on the table that it leads to:

- A table with no time has one row for each key, and every sample sees it.
- A timed table with no `as_of` also has one row for each key, but that row may become known after the row that links
  to it. Until then the value is missing.
- `as_of: event` takes the newest version that was known at the linking row's own time.
- `as_of: cutoff` takes the newest version that the sample sees. All later links are then read as of the cut-off too.
- `many` takes a list of rows.

There are two ways to build the result. `Walk.known_by` settles each row's value at one time. It serves the samples,
which know their cut-off, and lists, which cannot have versions. `Walk.for_any_cutoff` leaves the choice to the
sample, by making a `Versions` column wherever two cut-offs could see different values.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from eventbatch.backend.array_types import Array
from eventbatch.backend.columns import AnyColumn, Column, LinkedLists, Lists
from eventbatch.backend.device_ragged import distinct_codes, owners_of, spread
from eventbatch.backend.event_ranges import ALWAYS, NEVER
from eventbatch.backend.protocol import Backend
from eventbatch.errors import EventbatchError
from eventbatch.join.links import MatchedLink
from eventbatch.join.rows_by_key import take_or_fill, take_or_null
from eventbatch.join.versions import as_of_cutoff, hide_until


@dataclass(frozen=True)
class Walk:
    """Where each of some starting rows has got to, after following links. The arrays have an element for each."""

    backend: Backend
    as_of: Array | None
    """The times at which `as_of` links choose a version. With None, the choice is left to the sample's cut-off."""
    rows: Array | None = None
    """The rows that have been reached, or -1. None before the first link, when each row stands at itself."""
    links_known: Array | None = None
    """When all the timed rows on the way had become known, or ALWAYS if one is lacking. None if there were none.

    The versions that `as_of` chose do not count, since they were known by then.
    """

    def along(self, links: Sequence[MatchedLink]) -> "Walk":
        """Follow links that each give one row."""
        walk = self
        for link in links:
            walk = walk.follow(link)
        return walk

    def follow(self, link: MatchedLink) -> "Walk":
        """Follow one link that gives one row."""
        keys = self.take_array(link.keys, fill=-1)
        if link.hop.link.as_of:
            return replace(self, rows=link.target_rows.last(keys, self.as_of))

        rows = link.target_rows.last(keys)
        if link.target.visible_from is None:
            return replace(self, rows=rows)
        known = take_or_fill(link.target.visible_from, rows, ALWAYS, self.backend)
        if self.links_known is not None:
            known = self.backend.xp.maximum(self.links_known, known)
        return replace(self, rows=rows, links_known=known)

    def take_array(self, values: Array, *, fill: int) -> Array:
        """Index an array of the table that has been reached. The caller must heed `links_known`."""
        if self.rows is None:
            return values
        return take_or_fill(values, self.rows, fill, self.backend)

    def take_column(self, column: AnyColumn) -> AnyColumn:
        """Index a column of the table that has been reached. The caller must heed `links_known`."""
        if self.rows is None:
            return column
        return take_or_null(column, self.rows, self.backend)

    def along_known(self, links: Sequence[MatchedLink], until: Array | None) -> "Walk":
        """Do as `along`, through only those rows that were known by each starting row's `until`."""
        walk = self.along(links)
        if walk.rows is None or walk.links_known is None or until is None:
            return walk
        rows = self.backend.xp.where(walk.links_known <= until, walk.rows, -1)
        return replace(walk, rows=rows, links_known=None)

    def known_by(self, links: Sequence[MatchedLink], column: Column | Lists, until: Array | None) -> AnyColumn:
        """Follow `links` to `column`, through only those rows that were known by each starting row's `until`.

        With no `until`, every row counts.
        """
        single_links, rest = _split_before(links, as_of=())
        walk = self.along_known(single_links, until)
        if not rest:
            return walk.take_column(column)
        return _lists_known_by(walk, rest, column, until)

    def for_any_cutoff(
        self, links: Sequence[MatchedLink], column: Column | Lists, visible_from: Array | None
    ) -> AnyColumn:
        """Follow `links` to `column`, and give each starting row a value that is right for every sample that sees it.

        `visible_from` says when the starting rows became known. It is None if every sample sees them.
        """
        # With no event to go by, `as_of: event` means the cut-off too.
        left_to_cutoff = ("cutoff", "event") if self.as_of is None else ("cutoff",)
        settled_links, rest = _split_before(links, as_of=left_to_cutoff)
        walk = self.along(settled_links)
        if not rest:
            values = walk.take_column(column)
        elif rest[0].hop.link.many:
            _check_no_link_is_timed(rest)
            values = walk.known_by(rest, column, None)
        else:
            values = _versions_of_target(walk, rest, column)
        if walk.links_known is None:
            return values

        # No sample sees a row before it is known, so links that were known by then need no hiding. Neither do links
        # that find nothing, whose value is missing anyway.
        is_late = walk.links_known > (NEVER if visible_from is None else visible_from)
        is_late = is_late & (walk.links_known != ALWAYS)
        return hide_until(values, is_late, walk.links_known, self.backend)


def linked_column(
    links: Sequence[MatchedLink],
    column: Column | Lists,
    times: Array | None,
    visible_from: Array | None,
    backend: Backend,
) -> AnyColumn:
    """Follow `links` to `column` from each row of a table other than the samples."""
    walk = Walk(backend, as_of=times)
    gives_lists = isinstance(column, Lists) or any(link.hop.link.many for link in links)
    if times is None or not gives_lists:
        return walk.for_any_cutoff(links, column, visible_from)

    # A list has no versions, so an event's list holds what was known when the event itself became known.
    for link in links:
        if link.hop.link.as_of == "cutoff":
            raise EventbatchError(f"a list cannot change with the cut-off. Set `as_of: event` at {link.hop.place}.")
    single_links, rest = _split_before(links, as_of=())
    if any(link.hop.is_timed for link in rest):
        return walk.known_by(links, column, visible_from)
    return _shared_lists(walk.along_known(single_links, visible_from), rest, column)


def _shared_lists(walk: Walk, links: Sequence[MatchedLink], column: Column | Lists) -> LinkedLists:
    """Go on along links that are not timed, and make each list once for all the rows that have it."""
    backend = walk.backend
    if links:
        # The key of the first link with `many` decides the list. With no key at all, the list is missing.
        has_key = walk.take_array(links[0].has_key, fill=False)
        codes = backend.xp.where(has_key, walk.take_array(links[0].keys, fill=-1) + 2, 0)
        used_codes, places = distinct_codes(codes, len(links[0].target_rows.offsets), backend)
        # The first of the rows that share a list stands for them all.
        firsts = backend.argsort(places)[backend.find_offsets(places, len(used_codes))[:-1]]
        distinct_rows = firsts if walk.rows is None else walk.rows[firsts]
    else:
        assert walk.rows is not None
        used_codes, places = distinct_codes(walk.rows + 1, len(column) + 1, backend)
        distinct_rows = used_codes - 1
    lists = Walk(backend, None, distinct_rows).known_by(links, column, None)
    assert isinstance(lists, Lists)
    return LinkedLists(lists, places, has_key if links else lists.present[places])


def _split_before(
    links: Sequence[MatchedLink], *, as_of: tuple[str, ...]
) -> tuple[Sequence[MatchedLink], Sequence[MatchedLink]]:
    """Split the links before the first that gives a list, or whose `as_of` is one of those given."""
    for position, link in enumerate(links):
        if link.hop.link.many or link.hop.link.as_of in as_of:
            return links[:position], links[position:]
    return links, ()


def _lists_known_by(walk: Walk, links: Sequence[MatchedLink], column: Column | Lists, until: Array | None) -> Lists:
    """Go on with `Walk.known_by` where the first of `links` has `many`. Lists within lists are put end to end."""
    backend = walk.backend
    link = links[0]
    starts, stops = link.target_rows.ranges(walk.take_array(link.keys, fill=-1), until)
    item_rows, offsets = spread(starts, stops - starts, backend)
    item_rows = link.target_rows.rows[item_rows]  # [items]
    if link.target.known is not None and link.target.times is not None:
        # The items stand in the order that they became known, and a list goes by their own times.
        item_rows = item_rows[backend.argsort(owners_of(offsets, backend), link.target.times[item_rows], item_rows)]

    def of_items(times: Array | None) -> Array | None:
        """An item that walks on does so with the times of the row that owns its list."""
        return None if times is None or len(links) == 1 else times[owners_of(offsets, backend)]

    items = Walk(backend, of_items(walk.as_of), item_rows).known_by(links[1:], column, of_items(until))
    if isinstance(items, Lists):
        offsets = items.offsets[offsets]
        items = items.items
    assert isinstance(items, Column)
    return Lists(offsets, walk.take_array(link.has_key, fill=False), items)


def _versions_of_target(walk: Walk, links: Sequence[MatchedLink], column: Column | Lists) -> AnyColumn:
    """Go on with `Walk.for_any_cutoff` where the first of `links` is read as of the cut-off.

    Any version may be the one that a sample sees. So a new walk starts from all of the target's rows.
    """
    link = links[0]
    target_column = Walk(walk.backend, as_of=None).for_any_cutoff(links[1:], column, link.target.visible_from)
    return as_of_cutoff(target_column, link.target_rows, walk.take_array(link.keys, fill=-1), walk.backend)


def _check_no_link_is_timed(links: Sequence[MatchedLink]) -> None:
    if any(link.hop.is_timed for link in links):
        raise EventbatchError(
            "a list of timed rows needs a moment to be read at. Read it from events or from the samples, "
            "or list those rows under `events`."
        )
