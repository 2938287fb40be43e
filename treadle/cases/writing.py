"""Writing a case as YAML that a person can read and edit."""

from typing import Any

import yaml

from treadle.cases.case import Case
from treadle.cases.scalars import read_plain

_WIDTH = 120


def to_yaml(case: Case) -> str:
    """Return a case's file. Chinese stays Chinese, and text of several lines keeps them."""
    data = case.model_dump(exclude_defaults=True)
    return yaml.dump(data, Dumper=_Dumper, allow_unicode=True, sort_keys=False, width=_WIDTH)


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True

    def increase_indent(self, flow: bool = False, indentless: bool = False) -> None:
        """Indent a list under its key."""
        super().increase_indent(flow, False)

    def represent_data(self, data: Any) -> Any:
        if isinstance(data, str):
            return self.represent_scalar("tag:yaml.org,2002:str", data, _style_of(data))
        return super().represent_data(data)


def _style_of(text: str) -> str | None:
    if not text.replace("\n", "").isprintable() or read_plain(text) != text:
        return '"'
    if "\n" in text:
        return "|"
    return None  # PyYAML quotes whatever any reader could take for something else.
