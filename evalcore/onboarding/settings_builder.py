"""The settings that `init` has chosen so far, each with the comment that explains it, and their YAML."""

import re
import sys
import textwrap
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import yaml

from evalcore.config.document import Loader
from evalcore.config.loading import UNDECIDED
from evalcore.core.errors import InputError, listing, nearest
from evalcore.core.formatting import printable
from evalcore.onboarding.column_profile import ColumnProfile, Profiles
from evalcore.warehouse.relation import find_column

Ask = Callable[[str, Sequence[str]], str | None]
"""Puts a question and its possible answers to the user, and returns the answer if there is one."""

_LINE = 110  # characters
_FIRST_SECTIONS = ("kind", "predictions", "labels")
_FIRST_KEYS = ["table", "file", "id", "time", "time_format", "timezone"]
_FIRST_KEYS += ["score", "scores", "predicted", "threshold", "actual"]


@dataclass
class SettingsBuilder:
    """One monitor's settings by dotted key, such as `predictions.time`. `given` holds what the user's flags say."""

    given: Mapping[str, Any]
    ask: Ask
    values: dict[str, Any] = field(default_factory=dict)
    comments: dict[str, str] = field(default_factory=dict)
    options: dict[str, Sequence[str]] = field(default_factory=dict)
    """The possible answers to each question that is still open."""

    def put(self, key: str, value: Any, comment: str = "") -> None:
        self.values[key], self.comments[key] = value, comment

    def choose(self, key: str, guess: str | None, comment: str, question: str, options: Sequence[str]) -> str | None:
        """Set a key from its flag, else from the guess, else by asking. Failing all three, mark it as undecided."""
        if key not in self.given and guess is not None:
            self.put(key, guess, comment)
            return guess
        if (answer := self.given.get(key) or self.ask(question, options)) is None:
            self.put(key, UNDECIDED, f"{question} One of: {listing(options)}" if options else question)
            self.options[key] = options
        else:
            self.put(key, answer)
        return answer

    def choose_column(
        self, key: str, candidates: Profiles, columns: Profiles, comment: str, question: str
    ) -> ColumnProfile | None:
        """`choose` one of the columns. There is a guess only if there is exactly one candidate."""
        names, options = [column.name for column in columns], [column.name for column in candidates]
        name = self.choose(key, options[0] if len(options) == 1 else None, comment, question, options or names)
        if name is None:
            return None
        if (found := find_column(name, names)) is None:
            raise InputError(f"{columns[0].relation.title} has no column '{name}'. {nearest(name, names)}")
        self.values[key] = found
        return columns[names.index(found)]

    def decided(self) -> dict[str, Any]:
        """Return the settings that are decided, nested as in the configuration."""
        nested: dict[str, Any] = {}
        for key, value in self.values.items():
            section, _, name = key.rpartition(".")
            if value != UNDECIDED:
                (nested.setdefault(section, {}) if section else nested)[name] = value
        return nested

    def yaml_lines(self, indent: str) -> Iterator[str]:
        def position(key: str) -> tuple[int, int]:
            section, _, name = key.partition(".")
            return (*_FIRST_SECTIONS, section).index(section), (*_FIRST_KEYS, name).index(name)

        previous = ""
        for key in sorted(self.values, key=position):
            section, _, name = key.rpartition(".")
            if section and section != previous:
                yield f"{indent}{section}:"
            yield yaml_line(indent + ("  " if section else "") + name, self.values[key], self.comments[key])
            previous = section


def yaml_line(key: str, value: Any, comment: str = "") -> str:
    text = f"{key}: {_inline_yaml(value)}"
    if isinstance(value, list) and len(text + comment) > 2 * _LINE:
        return _list_lines(key, value, comment)
    return f"{text:<34}  # {' '.join(printable(comment).split())}" if comment else text


def _list_lines(key: str, values: list[Any], comment: str) -> str:
    """Write a long list on several lines, below its comment."""
    indent, lines = " " * (len(key) - len(key.lstrip())), [""]
    for item in (f" {_inline_yaml(value)}," for value in values):
        if lines[-1] and len(lines[-1] + item) > _LINE:
            lines.append("")
        lines[-1] += item
    above = [f"{indent}# {line}" for line in textwrap.wrap(" ".join(printable(comment).split()), _LINE)]
    return "\n".join([*above, f"{key}: [", *(f"{indent} {line}" for line in lines), f"{indent} ]"])


def _inline_yaml(value: Any) -> str:
    """Write a value as YAML on one line, in quotes only where it would be read as something else."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_inline_yaml(key)}: {_inline_yaml(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(_inline_yaml, value)) + "]"
    if not isinstance(value, str) or value == UNDECIDED:
        return str(value)
    if re.fullmatch(r"[\w/][\w./*-]*", value, re.ASCII) and yaml.load(value, Loader) == value:
        return value
    return yaml.dump(value.replace("${", "$${"), default_style='"', allow_unicode=True, width=sys.maxsize).strip()
