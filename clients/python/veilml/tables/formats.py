"""Telling a file's format from its first bytes: unpacking a compressed one, and naming what is no table."""

import bz2
import gzip
import lzma
import re
import zipfile
import zlib
from collections.abc import Callable
from typing import IO, Any

from veilml_core.errors import InputError, Reason

START_BYTES = 1 << 16
FREELY_UNPACKED_BYTES = 256 << 20
MAX_PACKING_RATIO = 200  # real tables reach about 50
PICKLE, ONNX = "a Python pickle", "an ONNX model"
ZIP = b"PK\x03\x04"

_TEXT_START = rb"(?:\xef\xbb\xbf)?\s*+"
_OTHER_FORMATS = {
    rb"\xd0\xcf\x11\xe0": "an old (xls) or password-protected workbook",
    rb"PK\x03\x04.{26}mimetypeapplication/vnd\.oasis": "an OpenDocument file",
    rb"%PDF-": "a PDF document",
    rb"\x89PNG": "a PNG picture",
    rb"\xff\xd8\xff": "a JPEG picture",
    rb"GIF8[79]a": "a GIF picture",
    rb"II\*\0|MM\0\*": "a TIFF picture",
    rb"RIFF.{4}WEBP": "a WebP picture",
    rb"BM.{4}\0{4}": "a BMP picture",
    rb"\x80[\x02-\x05]": PICKLE,
    rb"\x08[\x01-\x14][\x12\x1a\x22\x28\x3a\x42]": ONNX,
    rb"\x93NUMPY": "a NumPy array",
    rb"\x89HDF": "an HDF5 file",
    rb"ARROW1\0": "an Arrow (Feather) file",
    rb"SQLite format 3\0": "an SQLite database",
    rb"\$FL[23]@": "an SPSS file",
    rb"<stata_dta>": "a Stata file",
    rb"\0{12}\xc2\xea\x81\x60": "a SAS file",
    rb"\x28\xb5\x2f\xfd": "compressed with Zstandard",
    rb"7z\xbc\xaf": "a 7-Zip archive",
    rb".{257}ustar[\0 ]": "a tar archive",
    _TEXT_START + rb"(?:%[^\n]*+\s*+)*+(?i:@relation)\s": "an ARFF file",
}
_DOCUMENTS = {
    _TEXT_START + rb"(?i:<!doctype html|<html)": "a web page",
    _TEXT_START + rb"<(?:\?xml|PMML)": "an XML document, such as a PMML model",
    _TEXT_START + rb'(?:\[\s*+[{\[]\s*+["\d-]|\{[ \t]*+[\r\n])': "one JSON document, not a row on each line",
}
_COMPRESSED: dict[bytes, Callable[[IO[bytes]], Any]] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh[1-9](?:1AY&SY|\x17rE8P)": bz2.open,
    rb"\xfd7zXZ\0": lzma.open,
}


def _matching(start: bytes, kinds: dict[bytes, Any]) -> Any:
    return next((kind for pattern, kind in kinds.items() if re.match(pattern, start, re.DOTALL)), None)


def other_format(start: bytes) -> str | None:
    """What a file with these first bytes is, if it is known to be no table or model that we read."""
    return _matching(start, _OTHER_FORMATS)


def refuse_other_format(start: bytes, source: str) -> None:
    if kind := other_format(start) or _matching(start, _DOCUMENTS):
        hint = "Give the table as CSV, xlsx, Parquet or JSON Lines."
        raise InputError(f"Cannot read {source} as a table: it is {kind}.", hint)


def is_json_lines(start: bytes) -> bool:
    return bool(re.match(_TEXT_START + rb'\{[ \t]*+"[^\n]*?"[ \t]*+:', start))


def _only_member(file: IO[bytes], source: str) -> IO[bytes] | None:
    """The one file in a zip archive. A workbook is a zip archive too, and gives None."""
    archive = zipfile.ZipFile(file)
    names = [name for name in archive.namelist() if not name.endswith("/") and "__MACOSX/" not in name]
    if "[Content_Types].xml" in names or "mimetype" in names:
        return None
    if len(names) != 1:
        raise InputError(f"The archive {source} holds {len(names)} files.", "Unpack it, and give one table.")
    return archive.open(names[0])


def unpack(file: IO[bytes], start: bytes, source: str, make_copy: Callable[[], IO[bytes]]) -> IO[bytes]:
    """The file itself, or if it is compressed an unpacked copy, since a table is read more than once."""
    allowed = FREELY_UNPACKED_BYTES + MAX_PACKING_RATIO * file.seek(0, 2)
    file.seek(0)
    try:
        decompress = _matching(start, _COMPRESSED)
        packed = _only_member(file, source) if start.startswith(ZIP) else decompress and decompress(file)
        if not packed:
            return file
        copy = make_copy()
        while data := packed.read(1 << 20):
            if copy.tell() + len(data) > allowed:
                message = f"{source} unpacks to over {allowed >> 20:,} MB, which is past the limit."
                raise InputError(message, "Unpack it first.", Reason.TOO_LARGE)
            copy.write(data)
        return copy
    except (EOFError, RuntimeError, gzip.BadGzipFile, lzma.LZMAError, zipfile.BadZipFile, zlib.error):
        message = f"Cannot unpack {source}: it is damaged, cut short or locked with a password."
        raise InputError(message, "Save or download it again.") from None
