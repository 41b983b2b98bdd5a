"""What can still be read of a file that is not valid YAML, so that a slip in one block leaves the channels known."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field

from evalcore.core.errors import InputError

_KEY = re.compile(rb"""( *)["']?(\w[\w.-]*)["']? *(?::\s|:?$)""")  # a lone word is a key that lacks its colon
_OPENS_BLOCK = re.compile(rb"[^:]*:(\s+&\S+)?\s*(#.*)?")
_AT_MARGIN = re.compile(rb"[^\s#\]}-]")
_DEEPEST_KEY = 3  # monitors.NAME.KEY
_MOST_BLOCKS = 20


@dataclass(frozen=True)
class BrokenBlock:
    """A key with the lines below it, which had to be left out."""

    path: tuple[str, ...]
    """Its key path, or that of the block around it if it starts with no key."""
    line: int
    problem: str
    text: str = field(repr=False)
    """As written, so it may hold a secret."""


def salvage(text: bytes, parse: Callable[[bytes], object]) -> tuple[bytes, list[BrokenBlock]]:
    """Return the text with the blocks that `parse` refuses made blank, and those blocks.

    Blocks are told apart by their indentation. Each is parsed behind the sound ones before it, so aliases still work,
    and every line keeps its number. A file with very many broken blocks is no configuration, and nothing of it is kept.
    """
    lines = text.splitlines()
    kept, broken = [b""] * len(lines), list[BrokenBlock]()

    def try_to_keep(start: int, end: int) -> str | None:
        try:
            parse(b"\n".join([*kept[:start], *lines[start:end]]))
        except InputError as error:
            return str(error)
        kept[start:end] = lines[start:end]
        return None

    def keep(edges: list[int], parent: tuple[str, ...]) -> None:
        """Keep what is sound of the neighbouring blocks that lie between these line numbers."""
        start, end = edges[0], edges[-1]
        if len(broken) > _MOST_BLOCKS or not (problem := try_to_keep(start, end)):
            return
        if len(edges) > 2:
            keep(edges[: len(edges) // 2 + 1], parent)
            keep(edges[len(edges) // 2 :], parent)
            return
        key = _KEY.match(lines[start])
        path = (*parent, key[2].decode()) if key else parent
        has_parts = key and len(path) < _DEEPEST_KEY and _OPENS_BLOCK.fullmatch(lines[start])
        if has_parts and not try_to_keep(start, start + 1):
            keep(_edges(lines, start + 1, end), path)
        else:
            broken.append(BrokenBlock(path, start + 1, problem, b"\n".join(lines[start:end]).decode(errors="replace")))

    keep(_edges(lines, 0, len(lines)), ())
    return b"\n".join(kept) if len(broken) <= _MOST_BLOCKS else b"", broken


def _edges(lines: list[bytes], start: int, end: int) -> list[int]:
    """Where these lines divide into blocks: at each key indented like the first, and at any text in column 1."""
    indents = {number: key[1] for number in range(start, end) if (key := _KEY.match(lines[number]))}
    first = next(iter(indents.values()), b"")
    inside = [n for n in range(start + 1, end) if indents.get(n) == first or _AT_MARGIN.match(lines[n])]
    return [start, *inside, end]
