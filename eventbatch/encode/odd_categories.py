"""Warn of categories that an export made, and that are no values of the data."""

import logging
from collections.abc import Iterable

from eventbatch.encode.encodings.vocabulary import VocabularyEncoder
from eventbatch.encode.fields import Field
from eventbatch.encode.state import FittedState
from eventbatch.read.arrow import TEXT
from eventbatch.read.look_alikes import database_null, respelled_number

_log = logging.getLogger("eventbatch")


def warn_of_odd_categories(fields: Iterable[Field], state: FittedState) -> None:
    """Look through the vocabularies that were fitted on untyped text. A column that is declared `text` is trusted."""
    places = {field.key: field.place for field in fields if field.encoding.learns}
    for key, place in places.items():
        encoder = state.encoders.get(key)
        if not (isinstance(encoder, VocabularyEncoder) and encoder.is_inferred and encoder.type == TEXT):
            continue
        null = database_null(encoder.values)
        if null is not None:
            _log.warning(
                "%s: has the category '%s', which databases write for a null. If it is one, give the table "
                "`null_spellings: ['%s']`. If not, declare the column `text` under `types`.",
                *(place, null, null),
            )
        pair = respelled_number(encoder.values)
        if pair is not None:
            _log.warning(
                "%s: has both %r and %r as categories. If they are one, give them one spelling. If not, declare the "
                "column `text` under `types`.",
                *(place, *pair),
            )
