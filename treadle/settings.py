"""Settings and budgets, from arguments, the environment or `.env`, in that order."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import timedelta
from decimal import Decimal
from pathlib import Path
from typing import Annotated, Any, Literal, Self, TypeVar

import platformdirs
from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    PositiveFloat,
    PositiveInt,
    SecretStr,
    ValidationError,
    field_validator,
)
from pydantic_settings import BaseSettings, SettingsConfigDict

from treadle.errors import ConfigurationError

Options = TypeVar("Options", bound=BaseModel)
Minutes = Annotated[float, Field(ge=0.001, le=10**8)]
Days = Annotated[float, Field(gt=0, le=36_500)]
TtlStrategy = Literal["delete", "keep_latest"]


@dataclass(frozen=True)
class ThreadTtl:
    """How long a thread may be idle, and whether it is then deleted or only loses its history."""

    idle: timedelta
    strategy: TtlStrategy = "delete"


def read_options(schema: type[Options], name: str, given: Mapping[str, Any] | None) -> Options:
    """Validate an argument that is shaped like a section of langgraph.json, where null means the default."""
    try:
        return schema.model_validate({key: value for key, value in (given or {}).items() if value is not None})
    except ValidationError as error:
        problems = (f"{name}.{problem['loc'][0]}: {problem['msg']}." for problem in error.errors())
        raise ConfigurationError(" ".join(problems)) from None


class _TtlOptions(BaseModel):
    model_config = ConfigDict(extra="forbid")

    default_ttl: Minutes | None = None
    sweep_interval_minutes: float | None = None
    """It is not used, since a worker sweeps every minute."""


class _ThreadTtlOptions(_TtlOptions):
    strategy: TtlStrategy = "delete"
    sweep_limit: int | None = None
    """It is not used, since a sweep goes on in batches until it is done."""


class _StoreTtlOptions(_TtlOptions):
    refresh_on_read: bool = True


class _Environment(BaseSettings):
    """Settings that come from TREADLE_ variables, with errors that never show a value."""

    model_config = SettingsConfigDict(
        env_prefix="TREADLE_",
        env_file=".env",
        env_file_encoding="utf-8-sig",
        env_ignore_empty=True,
        extra="ignore",
        frozen=True,
        allow_inf_nan=False,
    )

    def __init__(self, **values: Any) -> None:
        fields = type(self).model_fields
        unknown = sorted(values.keys() - fields.keys() - {"_env_file"})
        if unknown:
            raise ConfigurationError(f"There is no setting {unknown[0]!r}. There are: {', '.join(fields)}.")
        try:
            super().__init__(**values)
        except ValidationError as error:
            # The value is left out, since it may be a secret.
            problems = (f"TREADLE_{str(e['loc'][0]).upper()}: {e['msg']}." for e in error.errors())
            raise ConfigurationError(" ".join(problems)) from None
        except UnicodeDecodeError:
            raise ConfigurationError(".env is not UTF-8 text. Save it as UTF-8.") from None


class Settings(_Environment):
    """Which model and which database to use."""

    model: str = "deepseek:deepseek-flash"
    database_url: SecretStr | None = None
    home: Path = Field(default_factory=lambda: platformdirs.user_data_path("treadle"))
    pool_size: PositiveInt = 10
    safety_check: Literal["low", "high"] | None = None
    """DeepSeek's review of what goes in and comes out."""
    embeddings: str | None = None
    """An `init_embeddings` string. With it, documents, memories and the Store are searched by meaning."""
    embedding_bytes: Annotated[int, Field(ge=100, le=100_000)] = 500
    """The most UTF-8 that the model is given as one text. Longer texts are embedded in pieces."""
    embedding_batch: PositiveInt = 32
    """Texts in one request to the embedding model."""
    embedding_seconds: PositiveFloat = 3
    """How long a search waits for the embedding model, before it goes by words alone."""
    prices_file: Path | None = None
    """A TOML file that sets the currency, and adds or replaces the prices of models."""

    # LangChain reads these from the environment only; naming them here lets `.env` hold them too.
    deepseek_api_key: SecretStr | None = Field(default=None, validation_alias="DEEPSEEK_API_KEY")
    deepseek_api_base: str | None = Field(default=None, validation_alias="DEEPSEEK_API_BASE")
    openai_api_key: SecretStr | None = Field(default=None, validation_alias="OPENAI_API_KEY")
    openai_base_url: str | None = Field(default=None, validation_alias="OPENAI_BASE_URL")

    @field_validator("safety_check", mode="before")
    @classmethod
    def _as_level(cls, given: Any) -> Any:
        level = str(given).strip().lower()
        if level in ("true", "1", "on", "yes"):
            return "high"
        if level in ("none", "false", "0", "off", "no"):
            return None
        return level

    @field_validator("home")
    @classmethod
    def _absolute(cls, home: Path) -> Path:
        return home.expanduser().absolute()


class ServiceSettings(_Environment):
    """How `treadle serve`, `treadle worker` and `create_app` behave."""

    concurrency: PositiveInt = 500
    """Runs that one worker works on at once."""
    drain_seconds: PositiveFloat = 15
    """How long a stopping worker may keep its runs before it hands them over."""
    blocked_seconds: PositiveFloat = 5
    """How long an event loop may be blocked before the log, the metrics and `/ready` say so."""
    unserved_seconds: PositiveFloat = 10 * 60
    """How long a run waits while its agent has no worker, before it fails."""
    event_seconds: PositiveFloat = 60 * 60
    """How long a finished run's stream can be read again."""
    thread_ttl_days: PositiveFloat | None = None
    """Threads that are idle for this long are deleted."""
    undo_days: PositiveFloat = 90
    """How long a call keeps its user's context and its result, and so can be undone."""
    operation_days: Days = 90
    """How long the desk's overview and timelines keep a run and its calls."""
    audit_argument_days: Days | None = None
    """How long the audit keeps the arguments, previews, results and notes of a call that has ended."""
    attachment_days: Days | None = None
    """How long an attached file is kept after a message last brought it."""
    rating_days: Days | None = None
    """How long a rating is kept after it was given or changed."""
    new_thread_ttl_minutes: Minutes | None = None
    """The time to live of a thread that is created over HTTP without one of its own."""
    new_thread_ttl_strategy: TtlStrategy = "delete"
    item_ttl_minutes: Minutes | None = None
    """The time to live of a Store item that is put without one of its own."""
    refresh_items_on_read: bool = True
    """Whether reading an item begins its time to live again, unless the reader says."""

    open_runs: PositiveInt = 1000
    """Queued and running runs, for one user."""
    requests_per_second: PositiveFloat = 500
    """For one user on one process, with bursts of twice as many."""
    body_bytes: PositiveInt = 4_000_000
    heartbeat_seconds: PositiveFloat = 5
    cors_origins: str = ""
    """Separated by commas."""
    group_approvals: bool = False
    """Whether clients see all the approvals of a reply as one interrupt, as Agent Chat UI needs."""
    show_costs: bool = False
    """Whether every user sees what their use has cost. Otherwise only staff see their own."""
    cost_metrics: bool = False
    """Whether `/metrics`, which needs no credentials, counts what requests to models have cost."""

    bubble_file: Path | None = None
    """A TOML file that sets up the chat that another site embeds."""

    webhook_url: SecretStr | None = None
    """Where the operator's events go."""
    webhook_secret: SecretStr | None = None
    """Several, separated by spaces, while one replaces another."""
    webhook_hosts: str = ""
    """The hosts that a run's `webhook` may name, separated by commas."""

    jwt_secret: SecretStr | None = Field(default=None, min_length=32)
    jwt_jwks_url: str | None = None
    jwt_issuer: str | None = None
    jwt_audience: str | None = None

    @property
    def new_thread_ttl(self) -> ThreadTtl | None:
        if self.new_thread_ttl_minutes is None:
            return None
        return ThreadTtl(timedelta(minutes=self.new_thread_ttl_minutes), self.new_thread_ttl_strategy)

    def with_ttls(self, thread_ttl: Mapping[str, Any] | None, store_ttl: Mapping[str, Any] | None) -> Self:
        """Return these settings with what `checkpointer.ttl` and `store.ttl` of a langgraph.json say."""
        threads = read_options(_ThreadTtlOptions, "thread_ttl", thread_ttl).model_dump(exclude_unset=True)
        items = read_options(_StoreTtlOptions, "store_ttl", store_ttl).model_dump(exclude_unset=True)
        given = {
            "new_thread_ttl_minutes": threads.get("default_ttl"),
            "new_thread_ttl_strategy": threads.get("strategy"),
            "item_ttl_minutes": items.get("default_ttl"),
            "refresh_items_on_read": items.get("refresh_on_read"),
        }
        return self.model_copy(update={name: value for name, value in given.items() if value is not None})


class Limits(_Environment):
    """An agent's budgets. Each is also a setting: `model_steps` is `TREADLE_MODEL_STEPS`."""

    model_steps: PositiveInt = 20
    """Model replies in one turn."""
    tool_calls: PositiveInt = 100
    """Tool calls in one turn."""
    tool_seconds: PositiveFloat = 60
    """Time for a tool that has no `timeout=` of its own."""
    model_seconds: PositiveFloat = 180
    """Time for one model call, with the client's own retries and any wait in the provider's queue."""
    message_chars: PositiveInt = 200_000
    """Size of a user's message."""
    result_chars: PositiveInt = 20_000
    """How much of a tool's result the model is shown."""
    context_tokens: PositiveInt | None = None
    """The model's context. By default, what its profile or its provider's refusal says."""
    daily_tokens: PositiveInt | None = None
    """Tokens that one user may spend in a UTC day."""
    daily_cost: Annotated[Decimal, Field(gt=0, le=10**12)] | None = None
    """Money that one user may spend in a UTC day, in the prices' currency. A model with no price is then refused."""
    approval_seconds: PositiveFloat = 24 * 60 * 60
    """How long a call stays pending."""
    hold_seconds: Annotated[float, Field(gt=0, le=10**8)] = 60 * 60
    """How long staff keep a thread without acting on it, before it goes back to the agent."""
    private_tools: str = ""
    """Your tools whose arguments and results staff may not read in a transcript, separated by commas, or "*"."""
    background_seconds: PositiveFloat = 60 * 60
    """Time for a background tool that has no `timeout=` of its own."""
    reconcile_seconds: PositiveFloat = 60 * 60
    """How long a worker asks a provider about an unknown outcome, before it leaves that to a person."""
    context_seconds: PositiveFloat = 7 * 24 * 60 * 60
    """How long work may be done in an absent user's name, unless they used an API key or `refresh_context` is set."""
    schedules: PositiveInt = 100
    """Reminders, scheduled messages, crons and delayed runs that one user may have in all."""
    repeat_seconds: Annotated[float, Field(ge=60, le=24 * 60 * 60)] = 60
    """The shortest time between two firings of a cron or a repeating reminder."""
    wait_seconds: PositiveFloat = 300
    """How long a run waits for its turn on a busy thread."""
    lease_seconds: PositiveFloat = 10
    """How long a process that died keeps its threads."""

    @property
    def has_daily_budget(self) -> bool:
        return bool(self.daily_tokens or self.daily_cost)
