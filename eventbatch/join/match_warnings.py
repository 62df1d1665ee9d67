"""Warn where keys fail to match in a way that new or absent customers do not explain."""

import logging
from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow.compute as pc

from eventbatch.errors import counted
from eventbatch.join.key_matches import KeyMatches, TableMatches
from eventbatch.join.readers import Readers
from eventbatch.read.look_alikes import loosely_spelled

_log = logging.getLogger("eventbatch")

_FAR_FEWER = 0.1
"""A file stands out if it has less than this share of the matches that the other files suggest."""
_FEWEST_EXPECTED = 5
_ENOUGH_SAMPLES = 20
"""Fewer samples than this may all happen to be in other files."""
_MORE_THAN_CHANCE = 0.05
"""Short ids that differ in case may look alike by chance, but hardly this share of them."""


def report_matches(matches: Mapping[str, TableMatches], readers: Readers) -> KeyMatches:
    """Give the warnings, and return the counts as a dataset shows them."""
    summaries = {}
    for name, own in matches.items():
        file_labels = [file.label for file in readers[name].source.files]
        _warn_of_odd_files(f"tables.{name}", own, file_labels)
        _warn_of_other_spellings(f"tables.{name}", own)
        summaries[name] = own.summary(file_labels)
    return summaries


def _warn_of_odd_files(place: str, matches: TableMatches, file_labels: Sequence[str]) -> None:
    has_rows = matches.rows > 0
    if np.count_nonzero(has_rows) < 2:
        return
    shares = matches.matched_rows / np.maximum(matches.rows, 1)
    usual_share = np.quantile(shares[has_rows], 0.5, method="higher")
    if usual_share < 0.5 and matches.samples - matches.samples_without_rows < _ENOUGH_SAMPLES:
        return

    expected = matches.rows * usual_share
    odd_files = np.flatnonzero((expected >= _FEWEST_EXPECTED) & (matches.matched_rows < _FAR_FEWER * expected))
    if not len(odd_files):
        return
    first = odd_files[0]
    others = f" The same goes for {counted(len(odd_files) - 1, 'other file')}." if len(odd_files) > 1 else ""
    _log.warning(
        "%s: %d of the %d rows of %s have a sample's key, where most files have %.0f%%. It has keys like %s, and the "
        "samples %s. Check how that file spells its keys.%s",
        *(place, matches.matched_rows[first], matches.rows[first], file_labels[first], 100 * usual_share),
        *(matches.unmatched_keys[first], matches.sample_key, others),
    )


def _warn_of_other_spellings(place: str, matches: TableMatches) -> None:
    lonely, others = matches.lonely_keys, matches.other_keys
    if not len(lonely) or not len(others):
        return
    # Where each partition reads a whole table, the samples of the other partitions seem lonely in it.
    lonely = lonely.filter(pc.invert(pc.is_in(lonely, others)))
    partners = others.take(pc.index_in(loosely_spelled(lonely), loosely_spelled(others)))
    count = len(partners) - partners.null_count
    if not count or count < _MORE_THAN_CHANCE * min(len(lonely), len(others)):
        return
    first = pc.index(partners.is_valid(), True).as_py()
    _log.warning(
        "%s: some of its keys match no sample only because of their spelling, such as %r and %r. Keys are compared "
        "exactly, so give both sides one spelling.",
        *(place, lonely[first].as_py(), partners[first].as_py()),
    )
