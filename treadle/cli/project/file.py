"""The keys of `langgraph.json` that Treadle honours, and the reading of the file.

Every other key is kept as an extra, for `support.py` to judge.
"""

import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator, model_validator

from treadle.errors import ConfigurationError

Minutes = Annotated[float, Field(ge=0.001, le=10**8)]


class Section(BaseModel):
    """An object in the file."""

    model_config = ConfigDict(extra="allow", strict=True, frozen=True)

    @model_validator(mode="before")
    @classmethod
    def _drop_nulls(cls, given: Any) -> Any:
        """Treat a known key that is null as left out, as LangGraph's schema does."""
        if not isinstance(given, dict):
            return given
        return {key: value for key, value in given.items() if value is not None or key not in cls.model_fields}

    def given_keys(self) -> dict[str, Any]:
        """Return the honoured keys that the file gives. The server has the defaults of the rest."""
        return self.model_dump(include=set(type(self).model_fields), exclude_unset=True)


class GraphEntry(Section):
    path: str
    description: str | None = None

    @model_validator(mode="before")
    @classmethod
    def _from_path(cls, given: Any) -> Any:
        if isinstance(given, str):
            return {"path": given}
        return given


class AuthSection(Section):
    path: str | None = None


class CorsSection(Section):
    allow_origins: list[str] = []
    allow_origin_regex: str | None = None
    allow_methods: list[str] | None = None
    allow_headers: list[str] | None = None
    allow_credentials: bool = False
    expose_headers: list[str] | None = None
    max_age: int | None = Field(default=None, ge=0)


class HeaderFilter(Section):
    excludes: list[str] = []
    """Always honoured, since Treadle puts no header in a run's config or in its log."""


class HttpSection(Section):
    app: str | None = None
    cors: CorsSection = CorsSection()
    mount_prefix: str = ""
    enable_custom_route_auth: bool = False
    middleware_order: Literal["auth_first", "middleware_first"] = "middleware_first"
    configurable_headers: HeaderFilter = HeaderFilter()
    logging_headers: HeaderFilter = HeaderFilter()
    disable_assistants: bool = False
    disable_threads: bool = False
    disable_runs: bool = False
    disable_store: bool = False
    disable_meta: bool = False

    @field_validator("mount_prefix")
    @classmethod
    def _check_prefix(cls, prefix: str) -> str:
        if not re.fullmatch(r"(/[\w.~-]+)*/?", prefix, re.ASCII):
            raise ValueError("write it as a path, such as /api")
        return prefix.rstrip("/")


class ThreadTtlSection(Section):
    strategy: Literal["delete", "keep_latest"] = "delete"
    default_ttl: Minutes | None = None


class CheckpointerSection(Section):
    ttl: ThreadTtlSection = ThreadTtlSection()
    serde: Section = Section()


class StoreTtlSection(Section):
    default_ttl: Minutes | None = None
    refresh_on_read: bool = True


class StoreIndexSection(Section):
    embed: str | None = None
    dims: int | None = Field(default=None, gt=0)
    fields: list[str] = ["$"]


class StoreSection(Section):
    index: StoreIndexSection = StoreIndexSection()
    ttl: StoreTtlSection = StoreTtlSection()


class TreadleSection(Section):
    """Treadle's own keys. LangGraph's tools pass over them, so one file serves both."""

    shared_namespaces: list[Annotated[list[str], Field(min_length=1)]] = []


class ProjectKeys(Section):
    graphs: dict[str, GraphEntry] = Field(min_length=1)
    dependencies: list[str] = []
    env: str | dict[str, Any] = {}
    auth: AuthSection = AuthSection()
    http: HttpSection = HttpSection()
    checkpointer: CheckpointerSection = CheckpointerSection()
    store: StoreSection = StoreSection()
    treadle: TreadleSection = TreadleSection()


@dataclass(frozen=True)
class ProjectFile:
    """A `langgraph.json` that has been read."""

    path: Path
    keys: ProjectKeys

    @property
    def folder(self) -> Path:
        return self.path.absolute().parent

    def resolve(self, path: str) -> Path:
        """Return a path that the file gives. It is relative to the file, and may have been written on Windows."""
        return (self.folder / Path(path.replace("\\", "/")).expanduser()).resolve()

    def check_has_graph(self, name: str) -> None:
        if name not in self.keys.graphs:
            raise ConfigurationError(f"{self.path} has no graph {name!r}. It has: {', '.join(self.keys.graphs)}.")

    def local_dependencies(self) -> list[Path]:
        """Return the dependencies that are folders. The rest name packages, which the user installs."""
        folders = [self.resolve(each) for each in self.keys.dependencies if "://" not in each]
        return [folder for folder in folders if folder.is_dir()]


def split_reference(reference: str | None) -> tuple[Path, str | None] | None:
    """Return the file and the graph of `langgraph.json` or `langgraph.json:name`, or None for any other AGENT."""
    if reference is None:
        return None
    if reference.lower().endswith(".json"):
        return Path(reference).expanduser(), None
    source, _, name = reference.rpartition(":")
    # A module may be called `json` too, as in `shop.json:agent`.
    if source.lower().endswith(".json") and (source.endswith("langgraph.json") or Path(source).expanduser().is_file()):
        return Path(source).expanduser(), name
    return None


def read(path: Path) -> ProjectFile:
    """Read and validate the file."""
    given = _parse(path)
    if not isinstance(given, dict):
        raise ConfigurationError(f'{path} must hold a JSON object, such as {{"graphs": {{"agent": "app.py:graph"}}}}.')
    try:
        return ProjectFile(path, ProjectKeys.model_validate(given))
    except ValidationError as error:
        raise ConfigurationError(f"{path} is not valid. {_describe(error)}") from None


def _parse(path: Path) -> Any:
    def without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        found: dict[str, Any] = {}
        for key, value in pairs:
            if key in found and not is_comment(key):
                raise ConfigurationError(f"{path} has the key {key!r} twice in one object. Keep one.")
            found[key] = value
        return found

    try:
        return json.loads(path.read_bytes(), object_pairs_hook=without_repeats)
    except OSError as error:
        raise ConfigurationError(f"Cannot read {path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise ConfigurationError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except json.JSONDecodeError as error:
        raise ConfigurationError(
            f"{path} is not valid JSON at line {error.lineno}, column {error.colno}: {error.msg}. "
            "JSON has only straight double quotes, and no comments or trailing commas."
        ) from None
    except RecursionError:
        raise ConfigurationError(f"{path} is nested too deeply.") from None


def is_comment(key: str) -> bool:
    """Return whether a key is one of those that people use in place of a comment."""
    return key in ("$schema", "$comment", "_comment") or key.startswith("//")


def _describe(error: ValidationError) -> str:
    """Name each wrong key. Values are left out, since one may be a secret."""
    problems = {}
    for problem in error.errors():
        key = ".".join(map(str, problem["loc"]))
        message = problem["msg"].removeprefix("Value error, ")
        if problem["loc"][0] == "env":
            key, message = "env", "Input should be the path of a file, or an object of variables"
        elif problem["loc"] == ("graphs",):
            message = 'Name at least one graph, as in {"agent": "./app.py:graph"}'
        elif problem["type"] in ("model_type", "dict_type"):
            message = "Input should be an object"
        problems[key] = f"{key}: {message}."
    return " ".join(problems.values())
