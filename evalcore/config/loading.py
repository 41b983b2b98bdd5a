"""From a YAML file to validated settings. Each channel and each monitor is validated on its own."""

import re
from collections.abc import Callable, Collection
from difflib import get_close_matches
from pathlib import Path
from typing import Any, TypeVar

from pydantic import TypeAdapter, ValidationError

from evalcore.alerts.channels import AnyChannel, Channel
from evalcore.config.document import Document, KeyPath, read_document, safe_key
from evalcore.config.monitor import Monitor
from evalcore.config.placeholders import DeferredError, Resolvers, fill
from evalcore.config.project import MONITOR_NAME, Project
from evalcore.config.salvage import BrokenBlock
from evalcore.config.strays import return_strays
from evalcore.core.errors import EvalcoreError, InputError, nearest
from evalcore.core.masking import redact
from evalcore.core.settings import unknown_key_message

Validated = TypeVar("Validated")

DEFAULT_CONFIG = "evalcore.yaml"
UNDECIDED = "???"
"""What `evalcore init` writes where it cannot know a value."""

_SOURCE_KEYS = ("predictions", "labels", "positive", "classes")
_STAND_IN = {"predictions": {"file": "(unknown)", "time": "time", "predicted": "predicted", "actual": "actual"}}
"""What takes the place of a monitor's source keys where one of them, or `kind`, is wrong."""
_URL_KEY = re.compile(r"^[^\w#\n]*(warehouse|reporting)\b\W+?(?:[\w+]+://|\$\{)", re.MULTILINE)
"""The key of a database with its URL or placeholder, however it is indented or punctuated."""
_WORDING = {
    "missing": "is missing. Add it.",
    **dict.fromkeys(("model_type", "model_attributes_type", "dict_type"), "takes keys and values, as {key: value}"),
    "list_type": "takes a list, as [one, another]",
    "string_type": "takes text. Give a value, in quotes if it is a number.",
}


class LoadedConfig:
    """A configuration file's sound settings, and everything that is wrong with the others.

    Attributes:
        monitors: Every monitor, without its wrong keys. Only one for which `error_of` is None may be run.
        channels: The channels that have no error.
        project: The sound top-level settings, with those monitors whose sources are known. None if it has no monitors.
        databases: The same, but for its URLs only, so there is one even then.
    """

    def __init__(self, path: Path, resolvers: Resolvers) -> None:
        self.path, self._resolvers, self._document = path, resolvers, return_strays(read_document(path))
        self._broken = _broken_keys(self._document)
        # None for a value that is looked up later, or whose error is in `_broken`.
        self._errors: dict[KeyPath, str | None] = {path: None for path, _ in self._broken}
        self._as_written: dict[str, str] = {}
        self._notify: dict[str, list[str]] = {}
        top = self._known_keys(self._document.values, Project.model_fields, ())
        declared = self._mapping(top.pop("channels", {}), ("channels",))
        self.channels = {name: channel for name in declared if (channel := self._channel(name, declared[name]))}
        if not (given := self._mapping(top.pop("monitors", {}), ("monitors",))):
            self._errors.setdefault(("monitors",), _WORDING["missing"])
        self.monitors = {name: self._monitor(name, given[name], declared, top.get("warehouse")) for name in given}
        for place, text in list(self._errors.items()):
            for key in _URL_KEY.findall(self._document.line_text(place)) if text and place[1:] else ():
                if key not in top:  # as in `_broken_keys`
                    self._errors[key,] = f"line {self._document.line(place)} has it indented. Move it to column 1."
        self.databases = self._project(self._fill(top, ()))
        self.project = self.databases if self.monitors else None

    @property
    def problems(self) -> list[str]:
        """Every error, with its line and key, in the order of the file."""
        return self.messages(lambda path: True)

    def messages(self, wanted: Callable[[KeyPath], bool]) -> list[str]:
        """The errors whose key path is wanted, in the order of the file."""
        found = {(block.line, block.problem) for path, block in self._broken if wanted(path)}
        for path, text in self._errors.items():
            if text and wanted(path):
                line = self._document.line(path)
                found.add((line, f"line {line}: {'.'.join(map(safe_key, path))}: {text}"))
        return [redact(f"{self.path.name}, {text}") for _, text in sorted(found)]

    def has_fault_in(self, *path: str) -> bool:
        """Whether the value at this key path, or one below it, is wrong or could not be filled in."""
        return any(each[: len(path)] == path for each in self._errors)

    def error_of(self, name: str) -> str | None:
        """Why a monitor cannot run: the errors in it, in its channels, and in the top-level keys that it needs."""
        return "\n".join(self.messages(lambda path: self.affects(path, name))) or None

    def affects(self, path: KeyPath, name: str) -> bool:
        """Whether an error at this key path stops the named monitor."""
        match path:
            case ("monitors", monitor, *_):
                return bool(monitor == name)
            case ("channels", channel, *_):
                return channel in self._notify[name]
            case ("warehouse", *_):
                return _reads_warehouse(self.monitors[name]) or not self.databases.reporting
        return True

    def select(self, names: Collection[str] | None, hidden: Collection[str] = ()) -> list[str]:
        """The named monitors, each once, or all of them. An unknown name is an error, and so is a file with none.

        `hidden` are those that the file is known to have had before its errors.
        """
        if not (known := [*self.monitors, *hidden]):
            raise InputError("\n".join(self.problems))
        for name in names or ():
            if name not in known:
                hiding_it = self.messages(lambda path: any(path == place for place, _ in self._broken))
                raise InputError("\n".join([f"No monitor '{name}'. {nearest(name, known)}", *hiding_it]))
        return list(dict.fromkeys(names or known))

    def _channel(self, name: str, given: Any) -> Channel | None:
        path = ("channels", name)
        channel: Channel | None = self._validate(_CHANNEL.validate_python, self._fill(given, path), path)
        return None if self.has_fault_in(*path) else channel

    def _monitor(self, name: str, given: Any, channels: Collection[str], warehouse: object) -> Monitor:
        """Record a monitor's errors, and return its sound settings with those of its channels that loaded."""
        path = ("monitors", name)
        values = self._fill(self._known_keys(given, Monitor.model_fields, path), path)
        # Read apart from the validation, so that the channels that are named correctly hear of any error.
        notify = values.get("notify") or self._notify_in_broken_blocks(path, channels)
        self._notify[name] = [str(each) for each in (notify if isinstance(notify, list) else [notify])]
        monitor = self._without_wrong_keys(values, path)
        for index, channel in enumerate(self._notify[name]):
            if channel not in channels and ("channels",) not in self._errors:
                advice = nearest(channel, channels) if channels else "Add it under `channels`."
                self._add_error((*path, "notify", index), f"no channel '{channel}'. {advice}")
        if not (warehouse or self.has_fault_in("warehouse")) and _reads_warehouse(monitor):
            self._errors[path] = "reads a table or query, so `warehouse` is needed"
        if not re.fullmatch(MONITOR_NAME, name):
            self._errors[path] = "is not a name. Use up to 100 ASCII letters, digits, '_', '-' and '.'."
        loaded = [channel for channel in dict.fromkeys(self._notify[name]) if channel in self.channels]
        return monitor.model_copy(update={"notify": loaded})

    def _notify_in_broken_blocks(self, path: KeyPath, channels: Collection[str]) -> list[str]:
        """The channels whose names follow the word `notify` in a part of this monitor that is not valid YAML."""
        texts = (block.text for place, block in self._broken if place[:2] == path)
        lists = (found for text in texts for found in re.findall(r"\bnotify\b(.*(?:\n\s*-.*)*)", text))
        return [word for found in lists for word in re.findall(r"\w[\w.-]*", found) if word in channels]

    def _without_wrong_keys(self, values: dict[str, Any], path: KeyPath) -> Monitor:
        """Validate a monitor, and then what is left of it: Pydantic compares keys only once each is valid by itself."""
        monitor = self._validate(Monitor.model_validate, values, path)
        sound = {key: value for key, value in values.items() if not self.has_fault_in(*path, key)}
        if any(self.has_fault_in(*path, key) for key in ("kind", *_SOURCE_KEYS)):
            sound = {key: value for key, value in sound.items() if key not in _SOURCE_KEYS} | _STAND_IN
        if sound != values:
            return self._without_wrong_keys(sound, path)
        return monitor or unknown_monitor()

    def _project(self, urls: dict[str, Any]) -> Project:
        """Record the errors in the database URLs, and return the project without the URLs that are wrong."""
        parts = {"channels": self.channels, "monitors": self.monitors or {"unknown": unknown_monitor()}}
        self._validate(Project.model_validate, urls | parts, ())
        sound = {key: url for key, url in urls.items() if not self.has_fault_in(key)}
        project = self._validate(Project.model_validate, sound | parts, ())
        known = {name: each for name, each in self.monitors.items() if not _is_stand_in(each)}
        assert project is not None
        return project.model_copy(update={"monitors": known})

    def _mapping(self, given: Any, path: KeyPath) -> dict[str, Any]:
        if isinstance(given, dict):
            return {str(key): value for key, value in given.items()}
        self._errors[path] = _WORDING["dict_type"]
        return {}

    def _known_keys(self, given: Any, known: Collection[str], path: KeyPath) -> dict[str, Any]:
        """Record each unknown key, and read it as the nearest known one, so that `notfy` still names whom to tell."""
        values = self._mapping(given, path)
        for key in [key for key in values if key not in known]:
            self._errors[*path, key] = unknown_key_message(key, known)
            value = values.pop(key)
            for meant in get_close_matches(key.lower(), known, n=1):
                values.setdefault(meant, value)
        return values

    def _fill(self, value: Any, path: KeyPath) -> Any:
        """The value with its placeholders filled in. One that cannot be filled is recorded, and becomes None."""
        if isinstance(value, dict):
            return {str(key): self._fill(item, (*path, str(key))) for key, item in value.items()}
        if isinstance(value, list):
            return [self._fill(item, (*path, index)) for index, item in enumerate(value)]
        if not isinstance(value, str):
            return value
        try:
            if value == UNDECIDED:
                raise InputError(f"replace {UNDECIDED} with a value. {self._document.comment(path)}".strip())
            text = fill(value, self._resolvers)
        except EvalcoreError as error:
            self._errors[path] = None if isinstance(error, DeferredError) else str(error)
            return None
        if text != value:
            self._as_written[text] = value
        return text

    def _validate(self, validate: Callable[..., Validated], values: Any, path: KeyPath) -> Validated | None:
        """Call a Pydantic validator. If it fails, record its errors and return None."""
        try:
            return validate(values, context={"folder": self.path.parent, "as_written": self._as_written})
        except ValidationError as failure:
            for error in failure.errors(include_input=False):
                keys = [key for key in error["loc"] if key != "[key]"]
                if path[:1] == ("channels",):
                    keys = keys[1:]  # the first is the channel's type
                text = _WORDING.get(error["type"], error["msg"].removeprefix("Value error, "))
                self._add_error((*path, *keys), text)
            return None

    def _add_error(self, path: KeyPath, text: str) -> None:
        """Record an error, unless it may only follow from one that is recorded at, above or below the same key."""
        if not any(known[: len(path)] == path[: len(known)] for known in self._errors):
            self._errors[path] = text


_CHANNEL: TypeAdapter[Channel] = TypeAdapter(AnyChannel, config={"defer_build": True})


def _broken_keys(document: Document) -> list[tuple[KeyPath, BrokenBlock]]:
    """The key paths that each block of invalid YAML leaves unknown.

    A database's URL that is wrongly indented becomes part of the block above it. It must not count as left out, or the
    results would go to the default store.
    """
    return [
        (path, block)
        for block in document.broken
        for path in [block.path or ("",), *((key,) for key in _URL_KEY.findall(block.text))]
    ]


def _reads_warehouse(monitor: Monitor) -> bool:
    return any(each and (each.table or each.query) for each in (monitor.predictions, monitor.labels, monitor.baseline))


def unknown_monitor() -> Monitor:
    """What stands in for a monitor of which no setting can be read."""
    return Monitor.model_validate(_STAND_IN)


def _is_stand_in(monitor: Monitor) -> bool:
    return Path(monitor.predictions.file or "").name == _STAND_IN["predictions"]["file"]


def read_project(path: str | Path, resolvers: Resolvers | None = None) -> LoadedConfig:
    """Read a configuration file. Raises only if nothing of use can be read; other errors are in the result."""
    return LoadedConfig(Path(path).absolute(), resolvers or {})
