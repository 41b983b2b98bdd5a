"""From a YAML file to validated settings, and all that is wrong with them."""

import os
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import quote

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from evalcore.config.base import UNKNOWN_KEY
from evalcore.config.document import Place, read_document, shown
from evalcore.config.project import Project
from evalcore.errors import InputError, redact

DEFAULT_CONFIG = "evalcore.yaml"
UNDECIDED = "???"
"""What `evalcore init` writes where it cannot know."""

Resolvers = Mapping[str, Callable[[str], str]]
"""For each prefix, what turns the name in `${prefix:name}` into its value."""

_PLACEHOLDER = re.compile(r"\$\$\{|\$\{(?:(\w+):(?!-))?([^}:]+)(?::-([^}]*))?\}")
_ESSENTIAL = ("kind", "predictions", "labels", "positive", "classes")
"""The keys without which the rest of a monitor would be misjudged."""
_WORDING = {
    "missing": "is missing. Add it.",
    **dict.fromkeys(("model_type", "model_attributes_type", "dict_type"), "takes keys and values, as {key: value}"),
    "list_type": "takes a list, as [one, another]",
    "string_type": "takes text. Give a value, in quotes if it is a number.",
}


@dataclass(frozen=True)
class Reading:
    project: Project | None
    """The settings that are sound, if any monitor is."""
    problems: list[str]
    places: list[Place]

    def has_fault_in(self, *place: str) -> bool:
        return any(each[: len(place)] == place for each in self.places)


def load_project(path: str | Path = DEFAULT_CONFIG, resolvers: Resolvers | None = None) -> Project:
    reading = read_project(path, resolvers)
    if reading.problems or reading.project is None:
        raise InputError("\n".join(reading.problems))
    return reading.project


def read_project(path: str | Path, resolvers: Resolvers | None = None) -> Reading:
    """One fault hides others from the validators, so each is set aside in turn until the rest passes."""
    path, problems = Path(path).absolute(), dict[Place, str]()
    document, project = read_document(path), None

    def filled(value: Any, place: Place) -> Any:
        if isinstance(value, dict):
            return {str(key): filled(item, (*place, str(key))) for key, item in value.items()}
        if isinstance(value, list):
            return [filled(item, (*place, index)) for index, item in enumerate(value)]
        try:
            if value == UNDECIDED:
                raise InputError(f"replace {UNDECIDED} with a value. {document.comment(place)}".strip())
            return fill(value, resolvers or {}) if isinstance(value, str) else value
        except InputError as error:
            problems[place] = str(error)
            return value

    settings = filled(document.values, ())
    unfilled = list(problems)
    while project is None:
        errors = []
        try:
            project = Project.model_validate(settings, context={"folder": path.parent})
        except ValidationError as error:
            errors = error.errors(include_input=False)
        if _mend_keys(settings, errors, problems):
            continue
        places = [_place(settings, each) for each in errors]
        for place, each in zip(places, errors, strict=True):
            if not _follows(each, problems):
                problems.setdefault(place, _WORDING.get(each["type"], each["msg"].removeprefix("Value error, ")))
        if faulty := places + unfilled:
            project, unfilled = None, []
            if not all([_set_aside(settings, place) for place in faulty]):  # noqa: C419 (every one, not only the first)
                break
    lines = sorted((document.line(place), ".".join(map(shown, place)), text) for place, text in problems.items())
    texts = [redact(f"{document.name}, line {line}: {key}: {text}") for line, key, text in lines]
    return Reading(project, texts, list(problems))


def fill(text: str, resolvers: Resolvers) -> str:
    """The text with the value of each `${NAME}` in its place."""
    unset: list[str] = []

    def look_up(match: re.Match[str]) -> str:
        prefix, name, default = match.groups()
        if name is None:
            return "${"
        if prefix and prefix not in resolvers:
            raise InputError(f"${{{prefix}:...}} cannot be looked up here. Use an environment variable.")
        value = resolvers[prefix](name) if prefix else os.environ.get(name, default)
        if value is None:
            unset.append(f"the environment variable {name} is not set")
            return ""
        # A password with `@` or `/` in it would otherwise end the URL's first part early.
        is_password = re.search(r"://[^/@]*:$", text[: match.start()]) and text[match.end() :].startswith("@")
        return quote(value, safe="") if is_password else value

    result = _PLACEHOLDER.sub(look_up, text)
    if unset:
        raise InputError("; ".join(unset) + ". Export it, or give a default as ${NAME:-value}.")
    return result


def _holder(settings: Any, location: Place) -> tuple[Any, Place]:
    """The value at a validator's location, and its place. A location also names the member of a union."""
    place: list[Any] = []
    for part in location:
        if part in (range(len(settings)) if isinstance(settings, list) else settings):
            if not isinstance(settings[part], dict | list):
                return None, (*place, part)
            settings = settings[part]
            place.append(part)
    return settings, tuple(place)


def _place(settings: dict[Any, Any], error: ErrorDetails) -> Place:
    location = tuple(part for part in error["loc"] if part != "[key]")
    holder, place = _holder(settings, location[:-1])
    return place if holder is None else place + location[-1:]


def _follows(error: ErrorDetails, problems: dict[Place, str]) -> bool:
    """Whether the error is only that something was set aside."""
    needs = error.get("ctx", {}).get("needs", ())
    return bool(needs) and any(place[: len(needs)] == needs[: len(place)] for place in problems)


def _mend_keys(settings: dict[Any, Any], errors: list[ErrorDetails], problems: dict[Place, str]) -> bool:
    """Go on as if each unknown key were the one that was meant. Whether there was any."""
    unknown = [each for each in errors if each["type"] == UNKNOWN_KEY]
    for error in unknown:
        (holder, place), meant = _holder(settings, error["loc"][:-1]), error["ctx"]["meant"]
        key = error["loc"][-1]
        problems[*place, key], value = error["msg"], holder.pop(key)
        if meant and value is not None:
            holder.setdefault(meant, value)
    return bool(unknown)


def _set_aside(settings: dict[Any, Any], place: Place) -> bool:
    """Remove the faulty setting, or the monitor or channel that needs it. Whether there is anything left to check."""
    monitors = settings.get("monitors")
    if not isinstance(monitors, dict) or place == ("monitors",):
        return False
    match place:
        case ("monitors", name, key, *_) if key not in _ESSENTIAL:
            monitors.get(name, {}).pop(key, None)
        case ("monitors", name, *_):
            monitors.pop(name, None)
        case ("channels", name, *_):
            settings.get("channels", {}).pop(name, None)
        case (key, *_):
            settings.pop(key, None)
    return bool(monitors)
