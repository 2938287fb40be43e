"""Declaring a contract, and finding those that the installed versions break."""

import importlib
import inspect
import pkgutil
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from importlib.metadata import PackageNotFoundError, version
from typing import Any

from treadle import contracts, loops
from treadle.contracts.libraries import PRIVATE_NAMES, TESTED_VERSIONS


@dataclass(frozen=True)
class Contract:
    """One assumption about a library."""

    library: str
    """The name by which pip knows it."""
    claim: str
    check: Callable[[], Any]
    """Raises if the claim is false. It may be async, and uses neither the network nor a database."""

    def problem(self) -> str | None:
        """Return what is wrong and how to fix it, or None if the contract holds."""
        try:
            outcome = self.check()
            if inspect.iscoroutine(outcome):
                loops.call(outcome)
        except Exception as error:
            return (
                f"Treadle needs that {self.claim}, which fails with {self.library} {_installed(self.library)} "
                f"({type(error).__name__}: {error}). "
                f"Install the tested version: pip install {self.library}=={TESTED_VERSIONS[self.library]}"
            )
        return None


class ContractError(Exception):
    """A library did not do what was expected."""


def contract(library: str, claim: str) -> Callable[[Callable[[], Any]], Contract]:
    """Make a function a contract. `claim` completes the sentence "Treadle needs that"."""
    return partial(Contract, library, claim)


def expect(actual: object, expected: object) -> None:
    """Raise unless the two are equal. Python may be told to skip an `assert`."""
    if actual != expected:
        raise ContractError(f"got {actual!r}, not {expected!r}")


def name_contracts() -> list[Contract]:
    """Return a contract for each private name that is imported, which holds if the name exists."""
    return [
        Contract(library, f"{name} exists", partial(pkgutil.resolve_name, name))
        for library, names in PRIVATE_NAMES.items()
        for name in names
    ]


def behaviour_contracts() -> list[Contract]:
    """Return the contracts that this package's modules declare."""
    found = []
    for listed in pkgutil.iter_modules(contracts.__path__, f"{contracts.__name__}."):
        module = importlib.import_module(listed.name)
        found += [value for value in vars(module).values() if isinstance(value, Contract)]
    return found


def find_problems() -> list[str]:
    """Check every contract, and describe each one that is broken."""
    missing_names = _problems_of(name_contracts())
    if missing_names:
        return missing_names  # The other contracts cannot be imported.
    try:
        return _problems_of(behaviour_contracts())
    except (ImportError, AttributeError) as error:
        tested = " ".join(f"{library}=={number}" for library, number in TESTED_VERSIONS.items())
        return [f"Treadle cannot be imported ({error}). Install the tested versions: pip install {tested}"]


def _problems_of(checked: list[Contract]) -> list[str]:
    problems = [each.problem() for each in checked]
    return [problem for problem in problems if problem]


def _installed(library: str) -> str:
    try:
        return version(library)
    except PackageNotFoundError:
        return "not installed"
