"""From a path to the bytes of a table: unpacking within the limits, and naming other formats."""

import bz2
import gzip
import io
import lzma
import os
import re
import zipfile
import zlib
from collections.abc import Callable
from typing import IO, Any

from gibbsbound import limits, notices

BYTES_FOR_A_CHARACTER = 10  # of memory: the text, its cells at 16 bytes each, and their numbers
DEEPEST_NESTING = 3
CURE = "Use a random subset of its rows, or load it in Python as an array."

COMPRESSIONS: dict[str, tuple[bytes, Callable[[IO[bytes]], Any]]] = {
    "gzip": (rb"\x1f\x8b", gzip.open),
    "bz2": (rb"BZh[1-9](1AY&SY|\x17rE8P)", bz2.open),
    "xz": (rb"\xfd7zXZ\x00", lzma.open),
}
UNREAD = {
    "an old Excel (xls) or other Office file": rb"\xd0\xcf\x11\xe0",
    "an HDF5 or netCDF file, such as a saved model": rb"\x89HDF|CDF[\x01\x02]",
    "an SQLite database": rb"SQLite format 3",
    "an Arrow or Feather file": rb"ARROW1\x00|FEA1.*\x00",
    "a NumPy array file": rb"\x93NUMPY",
    "a Python pickle": rb"\x80[\x02-\x05]",
    "an R data file": rb"RD[XA][23]\n|X\n\x00\x00",
    "an SPSS file": rb"\$FL[23]",
    "a Stata file": rb"<stata_dta>|[\x71-\x73][\x01\x02]\x01\x00",
    "a SAS file": rb"\x00{12}\xc2\xea|HEADER RECORD\*{7}",
    "a MATLAB file": rb"MATLAB \d\.\d MAT",
    "an Avro or ORC file": rb"Obj\x01|ORC.*\x00",
    "a PDF document": rb"%PDF-",
    "an RTF document": rb"\{\\rtf",
    "an image": rb"\x89PNG|\xff\xd8\xff|GIF8[79]a",
    "a 7z or RAR archive": rb"7z\xbc\xaf|Rar!\x1a",
    "a Zstandard or LZ4 file": rb"\x28\xb5\x2f\xfd|\x04\x22\x4d\x18",
    "a tar archive": rb".{257}ustar",
    "an HTML or XML document": rb"(\xef\xbb\xbf)?\s*<(?i:\?xml|!doctype|html|table)\b",
}
UNREAD_ARCHIVES = {
    "an OpenDocument file (ods)": r"content\.xml",
    "a binary Excel workbook (xlsb)": r"xl/workbook\.bin",
    "a Word or PowerPoint document": r"(word|ppt)/.*\.xml",
    "a NumPy archive (npz)": r".*\.npy",
    "an Apple Numbers document": r"Index/.*\.iwa",
}


def unpack(path: str | os.PathLike[str]) -> tuple[bytes, str]:
    """Return a file's content, and its kind: "text", "xlsx" or "Parquet"."""
    check_size(os.path.getsize(path), path)
    with open(path, "rb") as file:
        content = _drain(file, path)
    for _ in range(DEEPEST_NESTING):
        packing = next(
            (n for n, (magic, _) in COMPRESSIONS.items() if re.match(magic, content)), ""
        )
        if not packing and not content.startswith((b"PK\x03\x04", b"PK\x05\x06")):
            break
        try:
            if packing:
                content = _drain(COMPRESSIONS[packing][1](io.BytesIO(content)), path)
                continue
            with zipfile.ZipFile(io.BytesIO(content)) as archive:
                check_size(sum(member.file_size for member in archive.infolist()), path)
                if "xl/workbook.xml" in archive.namelist():
                    return content, "xlsx"
                content = _drain(archive.open(_only_member(archive, path)), path)
        except (EOFError, OSError, zlib.error, lzma.LZMAError, zipfile.BadZipFile) as error:
            kind = packing or "zip"
            raise ValueError(
                f"{path} is a truncated or damaged {kind} file; restore it."
            ) from error
        except RuntimeError as error:  # a password, or a rare method of compression
            raise ValueError(f"{path} cannot be unpacked ({error}). Unpack it first.") from error
    for kind, magic in UNREAD.items():
        if re.match(magic, content[:300], re.DOTALL):
            raise unread(path, kind)
    if re.match(rb"PAR1[^\w,;\t ]", content):
        return content, "Parquet"
    # Counting lines takes a moment, and splitting them minutes.
    limits.check_shape((content.count(b"\n") or content.count(b"\r")) - 1, 0)
    return content, "text"


def unread(path: str | os.PathLike[str], kind: str) -> ValueError:
    """Return the refusal of a format."""
    return ValueError(f"{path} is {kind}, which gibbsbound does not read. Save it as CSV.")


def check_size(characters: float, path: str | os.PathLike[str]) -> None:
    """Refuse content that would not fit in memory as cells."""
    limits.check_memory(BYTES_FOR_A_CHARACTER * characters, f"Reading {path}", CURE)


def _drain(source: IO[bytes], path: str | os.PathLike[str]) -> bytes:
    """Read in pieces, since a small file can unpack to any size."""
    content = bytearray()
    while piece := source.read(2**24):
        content += piece
        check_size(len(content), path)
    return bytes(content)


def _only_member(archive: zipfile.ZipFile, path: str | os.PathLike[str]) -> str:
    for kind, pattern in UNREAD_ARCHIVES.items():
        if any(re.fullmatch(pattern, name) for name in archive.namelist()):
            raise unread(path, kind)
    # Archivers add folders and hidden files of their own.
    names = [n for n in archive.namelist() if not re.search(r"/$|^__MACOSX/|(^|/)\.", n)]
    if len(names) != 1:
        held = f"{len(names)} files, {notices.listing(names)}" if names else "no file"
        raise ValueError(f"The zip archive {path} holds {held}. Unpack it, and name one table.")
    return names[0]
