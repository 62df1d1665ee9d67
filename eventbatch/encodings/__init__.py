"""Encodings: how a column's values become ids or numbers. Adding one adds a file, and a name below."""

from typing import Annotated

from eventbatch.encodings.buckets import Buckets
from eventbatch.encodings.raw import Raw
from eventbatch.encodings.vocabulary import Vocabulary
from eventbatch.encodings.zscore import ZScore
from eventbatch.options import by_kind

__all__ = ["AnyEncoding", "Buckets", "Raw", "Vocabulary", "ZScore"]

AnyEncoding = Annotated[Vocabulary | Buckets | ZScore | Raw, by_kind(Vocabulary, Buckets, ZScore, Raw)]
