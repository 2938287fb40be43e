"""The base class and field types for the settings of a tool that calls an outside service."""

from typing import Annotated, Self

from langchain_core.tools import ToolException
from pydantic import AfterValidator, HttpUrl, SecretStr

from treadle.errors import ConfigurationError
from treadle.settings import _Environment


def _check_base_url(url: HttpUrl) -> HttpUrl:
    if url.query or url.fragment:
        raise ValueError("give the base address alone, with no ? or # part")
    return url


def _check_credential(secret: SecretStr) -> SecretStr:
    """Require printable ASCII. The client libraries refuse other characters too, but in an error that quotes them."""
    value = secret.get_secret_value()
    if not value.isascii() or not value.isprintable():
        raise ValueError("it may hold printable ASCII only")
    return secret


BaseUrl = Annotated[HttpUrl, AfterValidator(_check_base_url)]
Credential = Annotated[SecretStr, AfterValidator(_check_credential)]


class ToolSettings(_Environment):
    """The settings of one built-in tool. The tool reads them at each call, so importing it reads nothing."""

    def missing(self) -> str | None:
        """Return what the operator must set before the tool can be used, or None if it is ready."""
        return None

    @classmethod
    def for_call(cls) -> Self:
        """Read the settings for a call. If they are invalid or incomplete, raise a ToolException that says so."""
        try:
            settings = cls()
        except ConfigurationError as error:
            raise ToolException(f"This tool is set up wrongly, which only the operator can fix. {error}") from None
        remedy = settings.missing()
        if remedy:
            raise ToolException(f"This tool is not set up. The operator has to {remedy}.")
        return settings
