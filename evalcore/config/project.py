"""The whole configuration file."""

import re
from pathlib import Path
from typing import Self

from pydantic import Field, PrivateAttr, SecretStr, ValidationInfo, field_validator, model_validator

from evalcore.alerts.channels import AnyChannel
from evalcore.config.base import Settings
from evalcore.config.monitor import Monitor
from evalcore.errors import InputError, keep_url_secrets, nearest

_FILE_DATABASE = re.compile(r"((?:sqlite|duckdb)(?:\+\w+)?:///)(?!:memory:|md:|file:)([^?]+)(.*)")
_MONITOR_NAME = r"\w[\w.-]{0,99}"


class Project(Settings):
    warehouse: SecretStr | None = None
    """The SQLAlchemy URL of the database that holds the predictions. Not needed for files."""
    reporting: SecretStr | None = None
    """The URL of the database for the results. Default: the warehouse; for files and DuckDB, `evalcore.db` here."""
    channels: dict[str, AnyChannel] = {}
    """Where alerts can go, by name."""
    monitors: dict[str, Monitor] = Field(min_length=1)
    """One entry per model, by name."""

    _folder: Path = PrivateAttr()

    @field_validator("warehouse", "reporting")
    @classmethod
    def _database_url(cls, secret: SecretStr | None, info: ValidationInfo) -> SecretStr | None:
        if secret is None:
            return None
        url = secret.get_secret_value()
        keep_url_secrets(url)
        if not re.match(r"[\w+]+://", url):
            raise ValueError("not a database URL, such as postgresql+psycopg://user@host/database")
        if match := _FILE_DATABASE.fullmatch(url):
            return SecretStr(f"{match[1]}{_folder(info) / Path(match[2]).expanduser()}{match[3]}")
        return secret

    @model_validator(mode="after")
    def _monitors_fit(self, info: ValidationInfo) -> Self:
        self._folder = _folder(info)
        for name, monitor in self.monitors.items():
            if not re.fullmatch(_MONITOR_NAME, name, re.ASCII):
                raise ValueError(f"monitors: '{name}' is not a name. Use up to 100 letters, digits, '_', '-' and '.'.")
            for channel in set(monitor.notify) - set(self.channels):
                raise ValueError(f"monitors.{name}.notify: no channel '{channel}'. {nearest(channel, self.channels)}")
            sources = (monitor.predictions, monitor.labels, monitor.baseline)
            if not self.warehouse and any(source and (source.table or source.query) for source in sources):
                raise ValueError(f"monitors.{name} reads a table or query, so `warehouse` is needed")
        return self

    @property
    def reporting_url(self) -> SecretStr:
        if self.reporting:
            return self.reporting
        # An open DuckDB file locks every other process out, so it cannot take the results.
        if self.warehouse and not self.warehouse.get_secret_value().startswith("duckdb"):
            return self.warehouse
        return SecretStr(f"sqlite:///{self._folder / 'evalcore.db'}")

    def select(self, names: list[str] | tuple[str, ...] | None) -> list[str]:
        """The named monitors, or all of them."""
        for name in names or ():
            if name not in self.monitors:
                raise InputError(f"No monitor '{name}'. {nearest(name, self.monitors)}")
        return list(dict.fromkeys(names or self.monitors))


def _folder(info: ValidationInfo) -> Path:
    folder: Path = (info.context or {}).get("folder", Path.cwd())
    return folder
