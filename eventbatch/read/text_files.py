"""Read a text file as blocks of whole lines in UTF-8, whatever its encoding and its line ends."""

import codecs
import json
from collections.abc import Iterable, Iterator, Sequence
from functools import partial

import pyarrow as pa

from eventbatch.errors import EventbatchError
from eventbatch.log_once import LogOnce
from eventbatch.read.arrow import BYTES, TEXT
from eventbatch.read.files import File
from eventbatch.read.fragments import Fragment
from eventbatch.read.options import FileOptions
from eventbatch.read.types import attempt

HEAD_BYTES = 2**20
MAX_ROW_BYTES = 2**28

_MIN_BLOCK_BYTES = 16
_MAX_BLOCK_BYTES = 2**24
_UTF8 = ("utf-8", "utf-8-sig")
_GIVE_ENCODING = "Give its `text_encoding`, such as cp1252, utf-16-le or shift_jis."


class TextFragment(Fragment):
    """What CSV and JSON Lines files have in common."""

    def __init__(self, file: File, options: FileOptions) -> None:
        self._file = file
        self._options = options
        self._log = LogOnce()
        self._ends_with_line_end = True
        """Whether the text that was last read did."""
        with file.content() as content:
            self._encoding = options.text_encoding or json.detect_encoding(content.stream.read(4))

    def head(self, names: Sequence[str]) -> pa.Table:
        return next(self.tables(names, HEAD_BYTES))

    def estimate_size(self, names: Sequence[str]) -> tuple[int, int]:
        """Scale up from the start of the file."""
        head = self.head(names)
        with self._file.content() as content:
            start = content.stream.read(4 * HEAD_BYTES)
            is_whole_file = len(start) < 4 * HEAD_BYTES
            share_of_file = 1 if is_whole_file else content.stored.tell() / self._file.size()
        characters = len(start) if self._encoding in _UTF8 else len(start.decode(self._encoding, "ignore"))
        scale = max(characters / share_of_file / HEAD_BYTES, 1)
        return int(len(head) * scale), int(head.nbytes * scale)

    def _blocks(self, size: int | None) -> Iterator[bytes]:
        """Yield the text about `size` bytes at a time. Bytes that are not valid UTF-8 are left to the parser.

        Where the blocks end decides which entities share a shard, so it must not change between releases.
        """
        size = max(_MIN_BLOCK_BYTES, min(size or _MAX_BLOCK_BYTES, _MAX_BLOCK_BYTES))
        blocks = _whole_lines(map(self._noting_line_end, self._chunks(size)))
        if self._encoding == "utf-8" and not self._options.text_encoding:
            blocks = self._from_utf8_or_latin1(blocks)
        for number, block in enumerate(blocks):
            yield block.removeprefix(codecs.BOM_UTF8) if number == 0 else block

    def _noting_line_end(self, chunk: bytes) -> bytes:
        self._ends_with_line_end = chunk.endswith((b"\n", b"\r"))
        return chunk

    def _chunks(self, size: int) -> Iterator[bytes]:
        """Read `size` bytes at a time, and convert them to UTF-8, which is what Arrow parses."""
        with self._file.content() as content:
            chunks = iter(partial(content.stream.read, size), b"")
            if self._encoding in _UTF8:
                yield from chunks
                return
            try:
                for text in codecs.iterdecode(chunks, self._encoding):
                    yield text.encode()
            except UnicodeError as error:
                message = f"is cut short, or is not {self._encoding} text ({error}). {_GIVE_ENCODING}"
                raise EventbatchError(message) from error

    def _from_utf8_or_latin1(self, blocks: Iterable[bytes]) -> Iterator[bytes]:
        """The two encodings agree on ASCII, so the first block with other characters shows which one a file has."""
        encoding = None
        for block in blocks:
            if encoding == "utf-8" or block.isascii():
                yield block
            elif not _is_mostly_utf8(block):
                encoding = "cp1252"
                converted = _latin1_to_utf8(block)
                self._warn_once(f"is not UTF-8, so it is read as Latin-1 (cp1252). {_GIVE_ENCODING}")
                yield converted
            elif encoding is None:
                encoding = "utf-8"
                yield block
            else:
                raise EventbatchError(f"mixes UTF-8 with another encoding. {_GIVE_ENCODING}")

    def _warn_once(self, message: str) -> None:
        self._log.warning(message, "%s %s", self._file.label, message)


def _whole_lines(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """Cut each chunk after its last line's end, and put the rest in front of the next."""
    rest = b""
    has_line_feeds = False
    for chunk in chunks:
        has_line_feeds = has_line_feeds or b"\n" in chunk
        # Old Macs end lines with a carriage return alone. A chunk's last byte may yet be half of a CRLF.
        last_line_end = chunk.rfind(b"\n") if has_line_feeds else chunk.rfind(b"\r", 0, -1)
        if last_line_end < 0:
            rest += chunk
        else:
            block = rest + memoryview(chunk)[: last_line_end + 1]
            rest = chunk[last_line_end + 1 :]
            yield block if has_line_feeds else block.replace(b"\r", b"\n")
        if len(rest) > MAX_ROW_BYTES:
            raise EventbatchError(f"has a line of over {MAX_ROW_BYTES >> 20} MiB. Check its `format`.")
    if rest:
        yield rest + b"\n"


def is_utf8(text: bytes) -> bool:
    return text.isascii() or attempt(lambda values: values.cast(TEXT), pa.array([text], BYTES)) is not None


def _is_mostly_utf8(block: bytes) -> bool:
    """Tell damaged UTF-8 from Latin-1, which hardly ever forms UTF-8's sequences of bytes."""
    valid = block.decode(errors="ignore")
    sequences = len(valid) - len(valid.encode("ascii", "ignore"))
    invalid_bytes = len(block) - len(valid.encode())
    return sequences >= invalid_bytes


def _latin1_to_utf8(block: bytes) -> bytes:
    try:
        return block.decode("cp1252").encode()
    except UnicodeError as error:
        raise EventbatchError(f"is neither UTF-8 nor Latin-1 text. {_GIVE_ENCODING}") from error
