"""Columns whose meaning is not that of their storage: Arrow's extension types, and run-end encoding."""

import uuid

import pyarrow as pa
import pyarrow.compute as pc

from eventbatch.read.arrow import TEXT, is_list

_EXTENSION_NAME = b"ARROW:extension:name"
_UUID_STORAGE = pa.binary(16)


def unknown_extension(field: pa.Field) -> str | None:
    """Name the extension type of a column of numbers, if Arrow does not know it and so gave only those numbers.

    A pandas period is a count of months or days, for one. Arrow knows that type only once pandas has used it.
    """
    is_number = pa.types.is_integer(field.type) or pa.types.is_floating(field.type)
    name = (field.metadata or {}).get(_EXTENSION_NAME)
    if is_number and name is not None:
        return str(name.decode(errors="replace"))
    if is_list(field.type) and not isinstance(field.type, pa.BaseExtensionType):
        return unknown_extension(field.type.value_field)
    return None


def as_meant(values: pa.ChunkedArray, field: pa.Field) -> pa.ChunkedArray:
    """Spell out runs, and give an unknown extension a type of its own, so that any use of it is refused by name."""
    if pa.types.is_run_end_encoded(values.type):
        return pc.run_end_decode(values)
    name = unknown_extension(field)
    if name is None:
        return values
    return pa.opaque(values.type, name, "unknown").wrap_array(values)


def is_uuid(kind: pa.DataType) -> bool:
    """Writers that lack the extension type store the same 16 bytes with none."""
    return isinstance(kind, pa.UuidType) or bool(kind == _UUID_STORAGE)


def uuids_as_text(values: pa.ChunkedArray) -> pa.ChunkedArray:
    """Spell UUIDs as text files have them: in lower case, with hyphens."""
    coded = values.cast(_UUID_STORAGE).combine_chunks().dictionary_encode()
    spellings = [str(uuid.UUID(bytes=value)) for value in coded.dictionary.to_pylist()]
    return pa.chunked_array([pa.array(spellings, TEXT).take(coded.indices)])


def times_as_text(values: pa.ChunkedArray) -> pa.ChunkedArray:
    """Spell times of day and durations, which no column on the device holds. Leave any other type as it is."""
    if pa.types.is_time(values.type):
        text = pc.replace_substring_regex(values.cast(TEXT), r"\.0*$|(\.\d*[1-9])0*$", r"\1")
    elif pa.types.is_duration(values.type):
        micros = values.cast(pa.duration("us"), safe=values.type.unit != "ns").cast(pa.int64())
        text = pc.binary_join_element_wise(micros.cast(pa.string()), "microseconds", " ")
    else:
        return values
    return text
