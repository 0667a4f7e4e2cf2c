"""Finds functions that a 64-bit ELF library does not export."""

import ctypes
import mmap
import struct
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

_SECTION_HEADER = struct.Struct("<4xI16xQQI20x")
_SYMBOL = struct.Struct("<I4xQ8x")  # Where its name starts, and its offset in the library.
_SHT_SYMTAB = 2


class _Section(NamedTuple):
    kind: int
    start: int
    size: int
    link: int

    @property
    def end(self) -> int:
        return self.start + self.size


def load_address(address: int) -> int:
    """Where the library that holds `address` starts in this process."""
    info = (ctypes.c_size_t * 4)()  # Dl_info, whose second member is dli_fbase.
    ctypes.CDLL(None).dladdr(ctypes.c_void_p(address), info)
    return int(info[1])


def symbol_offsets(path: Path, names: Sequence[str]) -> list[int]:
    """Returns each symbol's distance from the library's load address, or raises LookupError."""
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as elf:
        start, count = struct.unpack_from("<Q12xH", elf, 0x28)
        headers = elf[start : start + count * _SECTION_HEADER.size]
        sections = [_Section(*fields) for fields in _SECTION_HEADER.iter_unpack(headers)]
        for symbols in sections:
            if symbols.kind == _SHT_SYMTAB:
                return [_offset(elf, symbols, sections[symbols.link], name) for name in names]
    raise LookupError(f"{path} has no symbol table")


def _offset(elf: mmap.mmap, symbols: _Section, strings: _Section, name: str) -> int:
    # Searching the bytes is much faster than unpacking several hundred thousand entries.
    found = elf.find(b"\0%s\0" % name.encode(), strings.start, strings.end)
    if found >= 0:
        key = struct.pack("<I", found + 1 - strings.start)
        entry = symbols.start - 1
        while (entry := elf.find(key, entry + 1, symbols.end)) >= 0:
            if (entry - symbols.start) % _SYMBOL.size == 0:
                return int(_SYMBOL.unpack_from(elf, entry)[1])
    raise LookupError(f"the symbol {name} is missing")
