"""Settings that wrong indentation has taken out of their channel or monitor, which is then cut short."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, get_args

from pydantic import BaseModel

from evalcore.alerts.channels import CHANNEL_TYPES
from evalcore.config.document import Document, KeyPath
from evalcore.config.monitor import Monitor
from evalcore.config.salvage import BrokenBlock

_NEEDED_KEY = {"channels": "type", "monitors": "predictions"}
_FIRST_WORD = re.compile(r"\W*(\w*)")
_LIMIT = re.compile(r"[^:\n]+:[\s{]*(min|max):")  # its key is a metric, so only its value tells what it is


def _setting_names(kind: Any) -> set[str]:
    """The keys of a type of settings, at any depth."""
    if isinstance(kind, type(BaseModel)) and issubclass(kind, BaseModel):
        fields = kind.model_fields
        return set(fields).union(*(_setting_names(field.annotation) for field in fields.values()))
    return set().union(*map(_setting_names, get_args(kind)))


@dataclass(frozen=True)
class _Entry:
    """A key at the top of the file, or directly under `channels` or `monitors`."""

    path: KeyPath
    line: int
    text: str
    value: Any = None

    def is_setting_of(self, section: str) -> bool:
        """Whether it looks like a setting of a channel or monitor, and is not one itself."""
        if _is_whole(self.value, section):
            return False
        name = self.path[-1] if self.path else _FIRST_WORD.findall(self.text)[0]
        if section == "channels":
            return any(name in _setting_names(kind) for kind in CHANNEL_TYPES.values())
        return name in _setting_names(Monitor) or bool(_LIMIT.match(self.text))


def _entries(document: Document) -> Iterator[_Entry]:
    broken = [each for each in document.broken if len(each.path) < 2 or _is_named_block(each.path)]
    yield from (_Entry(block.path, block.line, block.text) for block in broken)
    values: dict[KeyPath, Any] = {(str(key),): value for key, value in document.values.items()}
    for section in _NEEDED_KEY:
        if isinstance(named := document.values.get(section), dict):
            values |= {(section, str(name)): value for name, value in named.items()}
    lines, starts = document.text.decode(errors="replace").split("\n"), {path: document.line(path) for path in values}
    for path, start in starts.items():
        end = min((line for line in starts.values() if line > start), default=len(lines) + 1)
        if values[path] or all(block.path != path for block in broken):
            yield _Entry(path, start, "\n".join(lines[start - 1 : end - 1]), values[path])


def _is_named_block(path: KeyPath) -> bool:
    return len(path) == 2 and path[0] in _NEEDED_KEY


def _is_whole(value: Any, section: str) -> bool:
    """Whether a value is a channel or monitor in its own right, whatever its name."""
    return isinstance(value, dict) and _NEEDED_KEY[section] in value


def return_strays(document: Document) -> Document:
    """The document with each stray setting as a broken block of the channel or monitor above it."""
    values = {key: dict(value) if isinstance(value, dict) else value for key, value in document.values.items()}
    broken, above = list(document.broken), None
    for entry in sorted(_entries(document), key=lambda entry: entry.line):
        if not (above and entry.is_setting_of(above[0])):
            above = entry.path if _is_named_block(entry.path) else None
            continue
        problem = f"line {entry.line}: this setting is outside the {above[0][:-1]} above it. Indent it further."
        # At the top of the file it is an error of its own too, and its text may run on into other monitors.
        broken.append(BrokenBlock(above, entry.line, problem, entry.text if entry.path[1:] else ""))
        named = found if isinstance(found := values.get(above[0]), dict) else {}
        if entry.path[1:] and not _is_whole(named.get(entry.path[1]), above[0]):
            broken = [replace(each, path=above) if each.path[:2] == entry.path else each for each in broken]
            named.pop(entry.path[1], None)
    return replace(document, values=values, broken=broken)
