"""Reading case files. No tag is followed and no alias expanded, and every error names its file and line."""

import difflib
import json
import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import yaml
from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails
from yaml.reader import ReaderError

from treadle.cases import case as parts
from treadle.cases.case import Case
from treadle.cases.scalars import read_plain
from treadle.errors import InvalidInputError
from treadle.state.values import clean

MAX_BYTES = 5_000_000
MAX_VALUES = 100_000
MAX_DEPTH = 40
MAX_CASES = 10_000

_SUFFIXES = (".yaml", ".yml", ".json")
_PROBLEMS_SHOWN = 5

Source = str | os.PathLike[str] | Case


def load_cases(sources: Source | Iterable[Source]) -> list[Case]:
    """Return the cases in these files and folders. A folder is searched at every depth, apart from hidden names."""
    if isinstance(sources, str | os.PathLike | Case):
        sources = [sources]
    cases = []
    for source in sources:
        if isinstance(source, Case):
            cases.append(source)
        elif Path(source).is_dir():
            cases += _read_folder(Path(source))
        else:
            cases.append(_read_file(Path(source), Path(source).stem))
    if not 1 <= len(cases) <= MAX_CASES:
        raise InvalidInputError(f"A rehearsal takes from 1 to {MAX_CASES:,} cases, not {len(cases):,}.")
    return cases


def _read_folder(folder: Path) -> list[Case]:
    cases = []
    for path in sorted(folder.rglob("*")):
        relative = path.relative_to(folder)
        is_hidden = any(part.startswith(".") for part in relative.parts)
        if path.suffix.lower() in _SUFFIXES and not (is_hidden or path.is_dir()):
            cases.append(_read_file(path, relative.with_suffix("").as_posix()))
    if not cases:
        raise InvalidInputError(f"{folder} has no case files. Their names end in .yaml, .yml or .json.")
    return cases


def _read_file(path: Path, name: str) -> Case:
    root = _parse(path)
    try:
        case = Case.model_validate(_to_value(root))
    except yaml.MarkedYAMLError as error:
        raise _describe_syntax(path, error) from None
    except ValidationError as error:
        problems = [_describe_problem(path, root, problem) for problem in error.errors()[:_PROBLEMS_SHOWN]]
        raise InvalidInputError("\n".join(problems)) from None
    case.name = case.name or clean(name)
    return case


def _parse(path: Path) -> yaml.MappingNode:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InvalidInputError(f"{path} cannot be read: {error.strerror}.") from None
    if len(data) > MAX_BYTES:
        raise InvalidInputError(f"{path} is larger than the {MAX_BYTES:,} bytes that a case may have.")
    try:
        root = yaml.compose(_without_tabs(data) if path.suffix.lower() == ".json" else data, _Loader)
    except ReaderError as error:
        if error.encoding == "unicode":
            raise InvalidInputError(f"{path} has a control character, at character {error.position:,}.") from None
        raise InvalidInputError(f"{path} is not UTF-8 text, at byte {error.position:,}. Save it as UTF-8.") from None
    except yaml.MarkedYAMLError as error:
        raise _describe_syntax(path, error) from None
    if not isinstance(root, yaml.MappingNode):
        raise InvalidInputError(f"{path} is not a case. A case has keys, of which it needs `turns`.")
    return root


def _without_tabs(data: bytes) -> bytes | str:
    """Return JSON with spaces for its tabs, which YAML refuses. JSON has none within a string."""
    try:
        return data.decode(json.detect_encoding(data)).replace("\t", " ")
    except UnicodeError:
        return data  # The loader says where.


class _Loader(yaml.BaseLoader):
    """Builds the tree of a file within the limits, and refuses what YAML would silently read otherwise."""

    depth = 0
    values = 0

    def compose_node(self, parent: Any, index: Any) -> Any:
        event = self.peek_event()  # type: ignore[no-untyped-call]
        self.values += 1
        if isinstance(event, yaml.AliasEvent) or event.anchor or event.tag:
            raise _mistake(event, "A case has no anchors, aliases or tags. Quote text that begins with &, * or !")
        if self.depth > MAX_DEPTH or self.values > MAX_VALUES:
            raise _mistake(event, f"A case may have {MAX_VALUES:,} values, nested {MAX_DEPTH} levels deep")
        if isinstance(event, yaml.ScalarEvent) and event.style is None:
            _check_is_not_cut(event)
        self.depth += 1
        try:
            return super().compose_node(parent, index)
        finally:
            self.depth -= 1


def _check_is_not_cut(event: Any) -> None:
    """Refuse `user: Cancel order #123`, whose end YAML takes for a comment."""
    mark = event.end_mark
    following = mark.buffer[mark.pointer : mark.pointer + 100].lstrip(" \t")
    if following.startswith("#") and following[1:2].strip(" \t\r\n\0"):
        raise _mistake(event, "The # begins a comment here. Quote the value, or put a space after the #")


def _to_value(node: yaml.Node) -> Any:
    if isinstance(node, yaml.ScalarNode):
        if node.style is None:
            return read_plain(node.value)
        # JSON writes an emoji as two escapes, which YAML leaves apart.
        return clean(node.value.encode("utf-16", "surrogatepass").decode("utf-16", "replace"))
    if isinstance(node, yaml.SequenceNode):
        return [_to_value(item) for item in node.value]
    mapping = {}
    for key, value in node.value:
        if not isinstance(key, yaml.ScalarNode):
            raise _mistake(key, "A key must be text")
        if key.value in mapping:
            raise _mistake(key, f"The key `{key.value}` is there twice")
        mapping[key.value] = _to_value(value)
    return mapping


def _mistake(place: Any, problem: str) -> yaml.MarkedYAMLError:
    return yaml.MarkedYAMLError(problem=problem, problem_mark=place.start_mark)


def _describe_syntax(path: Path, error: yaml.MarkedYAMLError) -> InvalidInputError:
    problem = ", ".join(filter(None, [error.context, error.problem]))
    if "mapping values" in problem:
        problem += ". Quote text that has a colon in it, and check the indentation"
    if "character '\\t'" in problem:
        problem += ". Indent with spaces, not tabs"
    line = 1
    if error.problem_mark:
        line += error.problem_mark.line
    return InvalidInputError(f"{path}, line {line}: {problem}.")


def _describe_problem(path: Path, root: yaml.Node, problem: ErrorDetails) -> str:
    place = problem["loc"]
    message = problem["msg"].removeprefix("Value error, ").rstrip(".") + "."
    if problem["type"] == "extra_forbidden":
        message = "There is no such key here."
        for similar in difflib.get_close_matches(str(place[-1]), _all_keys() - {place[-1]}, n=1):
            message += f" Is it `{similar}`?"
    elif problem["type"] == "model_type":
        message = "It should have keys, as in `key: value`."
    steps = [str(step + 1) if isinstance(step, int) else step for step in place]
    where = [str(path), f"line {_find_line(root, place)}", ".".join(steps)]
    return f"{', '.join(filter(None, where))}: {message}"


def _all_keys() -> set[Any]:
    models = [each for each in vars(parts).values() if isinstance(each, type) and issubclass(each, BaseModel)]
    return {key for model in models if model is not BaseModel for key in model.model_fields}


def _find_line(node: yaml.Node, place: Sequence[int | str]) -> int:
    """Return the line of the deepest part of this place that the file has."""
    line: int = node.start_mark.line
    for step in place:
        if isinstance(node, yaml.SequenceNode) and isinstance(step, int):
            node = node.value[step]
            line = node.start_mark.line
        elif isinstance(node, yaml.MappingNode):
            for key, value in node.value:
                if key.value == step:
                    node, line = value, key.start_mark.line
    return line + 1
