"""A file as text, in pieces that end at the end of a row."""

import io
from collections.abc import Iterator
from typing import IO, TextIO

import charset_normalizer

from forewarn.data import limits

_LINES_IN_A_CELL = 1000


class _TextView(io.TextIOWrapper):
    """Text that leaves its file open when it is dropped, since a large file may be read twice."""

    def close(self) -> None:
        return


def open_text(file: IO[bytes], encoding: str | None) -> TextIO:
    """The file as text, with its line ends as they are. The first piece decides the encoding."""
    sample = file.read(limits.PIECE_BYTES)
    if len(sample) < limits.PIECE_BYTES:
        file = io.BytesIO(sample)  # so that a packed file is not unpacked twice
    else:
        while sample[-1:] > b"\x7f":  # end on a whole character, in UTF-16 too
            sample = sample[:-2]
        file.seek(0)
    encodings = [encoding] if encoding else ["utf_8", "utf_16", "cp1252"]
    readable = charset_normalizer.from_bytes(sample, cp_isolation=encodings, threshold=10, steps=1)
    match = min(readable, key=lambda match: match.encoding != "utf_8", default=None)  # no other text is UTF-8 by luck
    if match is None:
        raise UnicodeError("no encoding fits")
    return _TextView(file, "utf_8_sig" if match.encoding == "utf_8" and match.bom else match.encoding, newline="")


def text_pieces(text: TextIO) -> Iterator[str]:
    """The rest of the text, in pieces of whole lines. No piece ends between two quotation marks."""
    while piece := text.read(limits.PIECE_BYTES):
        lines = [piece, text.readline(limits.PIECE_BYTES)]
        quotes = piece.count('"') + lines[1].count('"') if lines[1] else 0
        while quotes % 2 and lines[-1] and len(lines) < _LINES_IN_A_CELL:
            lines.append(text.readline(2**16))
            quotes += lines[-1].count('"')
        yield "".join(lines)
