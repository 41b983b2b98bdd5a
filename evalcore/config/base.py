"""What every part of the configuration shares: strict keys and the types of its values."""

import re
from datetime import timedelta
from typing import Annotated, Any, Literal
from zoneinfo import ZoneInfo, available_timezones

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, WithJsonSchema, model_validator

from evalcore.errors import InputError, nearest

Severity = Literal["warning", "critical"]
SEVERITIES: tuple[Severity, ...] = ("warning", "critical")

_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days", "w": "weeks"}
_DURATION = r"(\d+(?:\.\d+)?) ?([smhdw])"


class Settings(BaseModel):
    model_config = ConfigDict(
        frozen=True, extra="forbid", hide_input_in_errors=True, use_attribute_docstrings=True, defer_build=True
    )

    @model_validator(mode="before")
    @classmethod
    def _name_unknown_keys(cls, given: Any) -> Any:
        if isinstance(given, dict) and (unknown := [str(key) for key in given if key not in cls.model_fields]):
            raise ValueError(" ".join(f"unknown key '{key}'. {nearest(key, cls.model_fields)}" for key in unknown))
        return given


def parse_duration(given: object) -> timedelta:
    if isinstance(given, timedelta):
        return given
    if given in (0, "0"):
        return timedelta()
    if match := re.fullmatch(_DURATION, str(given).strip()):
        return timedelta(**{_UNITS[match[2]]: float(match[1])})
    raise InputError(f"'{given}' is not a length of time. Write a number and a unit, such as 15m, 6h, 14d or 2w.")


def _known_zone(name: str) -> str:
    try:
        ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise ValueError(f"unknown time zone '{name}'. {nearest(name, sorted(available_timezones()))}") from None
    return name


Duration = Annotated[
    timedelta,
    BeforeValidator(parse_duration),
    WithJsonSchema({"anyOf": [{"type": "string", "pattern": f"^{_DURATION}$"}, {"const": 0}]}),
]
Zone = Annotated[str, AfterValidator(_known_zone)]
