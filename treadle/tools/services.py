"""The settings of the outside services. A tool reads its own at each call, so importing one reads nothing."""

from typing import Annotated, Literal, Self

from langchain_core.tools import ToolException
from pydantic import AfterValidator, Field, FilePath, HttpUrl, SecretStr, field_validator

from treadle.errors import ConfigurationError
from treadle.settings import _Environment
from treadle.tools.mail.message import mailbox

_OPEN_METEO_HOSTS = {"geocoding": "geocoding-api", "forecast": "api", "archive": "archive-api"}


def _base(url: HttpUrl) -> HttpUrl:
    if url.query or url.fragment:
        raise ValueError("give the base address alone, with no ? or # part")
    return url


def _sendable(secret: SecretStr) -> SecretStr:
    """The client libraries refuse other characters too, but in an error that quotes them."""
    if not (secret.get_secret_value().isascii() and secret.get_secret_value().isprintable()):
        raise ValueError("it may hold printable ASCII only")
    return secret


BaseUrl = Annotated[HttpUrl, AfterValidator(_base)]
Credential = Annotated[SecretStr, AfterValidator(_sendable)]


class ServiceSettings(_Environment):
    def missing(self) -> str | None:
        """What to set before the service can be used, if anything."""
        return None

    @classmethod
    def for_call(cls) -> Self:
        """The settings, or the refusal of a tool that was given to an agent without them."""
        try:
            settings = cls()
        except ConfigurationError as error:
            raise ToolException(f"This tool is set up wrongly, which only the operator can mend. {error}") from None
        if missing := settings.missing():
            raise ToolException(f"This tool is not set up. The operator has to {missing}.")
        return settings


class WeatherSettings(ServiceSettings):
    open_meteo_api_key: Credential | None = None
    open_meteo_geocoding_url: BaseUrl | None = None
    open_meteo_forecast_url: BaseUrl | None = None
    open_meteo_archive_url: BaseUrl | None = None

    def url(self, api: Literal["geocoding", "forecast", "archive"]) -> str:
        plan = "customer-" if self.open_meteo_api_key else ""
        base = getattr(self, f"open_meteo_{api}_url") or f"https://{plan}{_OPEN_METEO_HOSTS[api]}.open-meteo.com"
        return f"{str(base).rstrip('/')}/v1/{'search' if api == 'geocoding' else api}"

    def headers(self) -> dict[str, str]:
        # Not the `apikey` parameter: the HTTP client logs each address.
        return {"X-Api-Key": self.open_meteo_api_key.get_secret_value()} if self.open_meteo_api_key else {}


class SearchSettings(ServiceSettings):
    searxng_url: BaseUrl | None = Field(default=None, repr=False)  # it may hold a proxy's password
    deepseek_search: bool = False
    deepseek_api_key: SecretStr | None = Field(default=None, validation_alias="DEEPSEEK_API_KEY")
    deepseek_api_base: str = Field(default="https://api.deepseek.com/v1", validation_alias="DEEPSEEK_API_BASE")

    def missing(self) -> str | None:
        if self.searxng_url:
            return None
        if not self.deepseek_search:
            return "set TREADLE_SEARXNG_URL, or TREADLE_DEEPSEEK_SEARCH=true for DeepSeek's billed search"
        return None if self.deepseek_api_key else "set DEEPSEEK_API_KEY, which TREADLE_DEEPSEEK_SEARCH needs"


class MailSettings(ServiceSettings):
    smtp_host: str = Field(default="", pattern=r"^([\w.-]*|[0-9a-fA-F:]+)$")
    smtp_port: int | None = Field(default=None, ge=1, le=65535)
    smtp_security: Literal["starttls", "tls"] | None = None
    smtp_from: str = ""
    smtp_user: Credential | None = None
    smtp_password: Credential | None = None
    smtp_ca_file: FilePath | None = None

    @field_validator("smtp_from")
    @classmethod
    def _one_address(cls, sender: str) -> str:
        if sender:
            mailbox(sender)
        return sender

    @property
    def implicit_tls(self) -> bool:
        return self.smtp_security == "tls" if self.smtp_security else self.smtp_port == 465

    @property
    def port(self) -> int:
        return self.smtp_port or (465 if self.implicit_tls else 587)

    def missing(self) -> str | None:
        needed: dict[str, object] = {"HOST": self.smtp_host, "FROM": self.smtp_from}
        if self.smtp_user or self.smtp_password:
            needed |= {"USER": self.smtp_user, "PASSWORD": self.smtp_password}
        unset = [f"TREADLE_SMTP_{name}" for name, value in needed.items() if not value]
        return f"set {' and '.join(unset)}" if unset else None


def tools_off() -> dict[str, str]:
    """What each built-in tool that is not set up still needs. A setting that is wrong raises."""
    services = {"get_weather": WeatherSettings(), "search_web": SearchSettings(), "send_email": MailSettings()}
    return {name: missing for name, settings in services.items() if (missing := settings.missing())}
