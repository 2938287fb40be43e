"""Finding where two servers' replies differ, apart from their ids and times."""

import re
from dataclasses import dataclass

ABSENT = "<absent>"

_ID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|[0-9a-f]{32}")
_TIME = re.compile(r"\d{4}-\d\d-\d\dT[\d:.]+(Z|\+00:00)")


@dataclass(frozen=True)
class Mismatch:
    place: str
    """The scenario, the reply's label and the path in it, as in `questions/state/tasks.0.name`."""
    reference: object
    treadle: object

    def __str__(self):
        return f"{self.place}: {str(self.reference)[:300]} != {str(self.treadle)[:300]}"


def mismatches(scenario, reference, treadle):
    """Yield each difference between two recordings, which map labels to replies."""
    for label in reference | treadle:
        replies = [_normalised(each.get(label, ABSENT)) for each in (reference, treadle)]
        yield from _compare(f"{scenario}/{label}/", [], *replies)


def _normalised(value):
    if isinstance(value, str):
        return _TIME.sub("<time>", _ID.sub("<id>", value))
    if isinstance(value, list):
        return [_normalised(item) for item in value]
    if not isinstance(value, dict):
        return value
    result = {}
    for key, item in value.items():
        name = _normalised(key)
        while name in result:
            name += "'"
        result[name] = _normalised(item)
    return result


def _compare(prefix, path, reference, treadle):
    if isinstance(reference, dict) and isinstance(treadle, dict) and ("refused" in reference) == ("refused" in treadle):
        for key in reference | treadle:
            yield from _compare(prefix, [*path, key], reference.get(key, ABSENT), treadle.get(key, ABSENT))
    elif isinstance(reference, list) and isinstance(treadle, list):
        for index in range(max(len(reference), len(treadle))):
            yield from _compare(prefix, [*path, str(index)], _item(reference, index), _item(treadle, index))
    elif reference != treadle or type(reference) is not type(treadle):
        yield Mismatch(prefix + ".".join(path), reference, treadle)


def _item(items, index):
    if index < len(items):
        return items[index]
    return ABSENT
