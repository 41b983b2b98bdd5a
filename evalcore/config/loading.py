"""From a YAML file to validated settings."""

import os
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any
from urllib.parse import quote

import yaml
from pydantic import ValidationError

from evalcore.config.project import Project
from evalcore.errors import InputError, redact

DEFAULT_CONFIG = "evalcore.yaml"

Resolvers = Mapping[str, Callable[[str], str]]
"""For each prefix, what turns the name in `${prefix:name}` into its value."""

_PLACEHOLDER = re.compile(r"\$\{(?:(\w+):(?!-))?([^}:]+)(?::-([^}]*))?\}")
_PLAIN_SCALARS = {
    "null": r"~|null|Null|NULL|",
    "bool": r"true|True|TRUE|false|False|FALSE",
    "int": r"[-+]?(0|[1-9]\d*)",
    "float": r"[-+]?((\d+\.\d*|\.\d+)([eE][-+]?\d+)?|\d+[eE][-+]?\d+)",
    "merge": r"<<",
}


class _Loader(yaml.CSafeLoader):
    """Leaves `yes`, `NO`, `007` and dates as text, as YAML 1.2 does, and refuses a repeated key."""

    yaml_implicit_resolvers: dict[Any, Any] = {
        None: [(f"tag:yaml.org,2002:{tag}", re.compile(f"(?:{form})$")) for tag, form in _PLAIN_SCALARS.items()]
    }

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if str(key.value) in seen:
                raise InputError(f"line {key.start_mark.line + 1}: the key '{key.value}' is given twice")
            seen.add(str(key.value))
        return super().construct_mapping(node, deep)


def load_project(path: str | Path = DEFAULT_CONFIG, resolvers: Resolvers | None = None) -> Project:
    path = Path(path).absolute()
    try:
        settings = yaml.load(path.read_bytes(), _Loader)
        if not isinstance(settings, dict):
            raise InputError("expected keys such as `monitors:` at the top")
        return Project.model_validate(_filled(settings, resolvers or {}), context={"folder": path.parent})
    except FileNotFoundError:
        raise InputError(f"No configuration at {path}. Pass --config, or write one with `evalcore init`.") from None
    except ValidationError as error:
        problem = "\n".join(_problems(error))
    except (InputError, OSError, yaml.YAMLError) as error:
        problem = str(error)
    raise InputError(redact(f"{path.name}: " + problem.replace("\n", "\n  ")))


def _filled(value: Any, resolvers: Resolvers) -> Any:
    if isinstance(value, dict):
        return {key: _filled(item, resolvers) for key, item in value.items()}
    if isinstance(value, list):
        return [_filled(item, resolvers) for item in value]
    return _PLACEHOLDER.sub(lambda match: _look_up(match, resolvers), value) if isinstance(value, str) else value


def _look_up(match: re.Match[str], resolvers: Resolvers) -> str:
    prefix, name, default = match.groups()
    if prefix and prefix not in resolvers:
        raise InputError(f"{match[0]} cannot be looked up here. Use an environment variable.")
    value = resolvers[prefix](name) if prefix else os.environ.get(name, default)
    if value is None:
        raise InputError(f"the environment variable {name} is not set")
    before, after = match.string[: match.start()], match.string[match.end() :]
    # A password with `@` or `/` in it would otherwise end the URL's first part early.
    is_password = re.search(r"://[^/@]*:$", before) and after.startswith("@")
    return quote(value, safe="") if is_password else value


def _problems(error: ValidationError) -> list[str]:
    lines = []
    for problem in error.errors(include_input=False):
        place = ".".join(map(str, problem["loc"]))
        text = "is missing" if problem["type"] == "missing" else problem["msg"].removeprefix("Value error, ")
        lines.append(f"{place}: {text}" if place else text)
    return lines
