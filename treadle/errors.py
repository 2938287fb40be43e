"""Every error that Treadle raises on purpose. Each message names the cause and the remedy."""


class TreadleError(Exception):
    """The root of Treadle's errors."""


class DefinitionError(TreadleError, ValueError):
    """A tool, a schema or a middleware is defined in a way that cannot work."""


class ConfigurationError(TreadleError):
    """A setting is missing or wrong."""


class InvalidInputError(TreadleError, ValueError):
    """The caller's input was refused, and nothing was stored."""


class InvalidAnswerError(InvalidInputError):
    """An answer to a pending call was refused. Whatever was pending still is."""


class NoPreviewError(InvalidInputError):
    """An edit cannot be previewed. It can still be sent."""


class UnreadableFileError(InvalidInputError):
    """A file was refused. `reason` names the cause in one word, for a client that has its own words for it."""

    def __init__(self, message: str, reason: str = "damaged") -> None:
        super().__init__(message)
        self.reason = reason


class PermissionDeniedError(TreadleError):
    """The user lacks a permission."""


class NotFoundError(TreadleError, LookupError):
    """No such thing exists, or it is another user's."""


class ThreadNotFoundError(NotFoundError):
    """No such thread exists, or it is another user's."""

    def __init__(self, thread_id: str) -> None:
        super().__init__(thread_id)
        self.thread_id = thread_id

    def __str__(self) -> str:
        return f"Thread {self.thread_id!r} was not found."


class ThreadBusyError(TreadleError):
    """Other runs held the thread for too long. The message was not accepted: send it again."""


class ConflictError(TreadleError):
    """The request does not fit what is stored, such as an id that is taken."""


class StaleThreadError(ConflictError):
    """The thread has changed since the caller read it. Nothing was stored: read it again."""


class ContradictionError(ConflictError, InvalidInputError):
    """A call was settled otherwise than the audit has it. The attempt is recorded, and the outcome stays."""


class LimitError(TreadleError):
    """The caller has asked for too much, too quickly. It may pass later."""


class BudgetError(TreadleError):
    """A node, a tool or a middleware was refused a model call, because a budget has run out."""


class LeaseLostError(TreadleError):
    """Another run took the thread over, or it was deleted, so this run may write no more."""


class DatabaseError(TreadleError):
    """PostgreSQL cannot be reached, started or used."""


class EmbeddingError(TreadleError):
    """The embedding model does not answer, or search by meaning cannot be set up."""


class RehearsalError(TreadleError):
    """A case could not be played to its end, so it has neither passed nor regressed."""


class ModelError(TreadleError):
    """The model gave no usable answer. The user's message stays in the thread."""

    retryable = False
    """Whether the same request may pass later."""


class ModelKeyError(ModelError):
    """The API key is missing or was refused."""


class ModelBalanceError(ModelError):
    """The account has no credit left."""


class ModelPriceError(ModelError):
    """There is a budget in money, and the model's price is unknown. The request was not sent."""


class ModelRateError(ModelError):
    """The provider is limiting the rate of requests."""

    retryable = True


class ModelModerationError(ModelError):
    """The provider refused the content. It is withheld from later requests."""


class ModelContextError(ModelError):
    """The turn does not fit the model's context, even with earlier turns summarised."""


class ModelFormatError(ModelError):
    """The model's answer did not fit the agent's `response_format`, although it was asked again."""


class ModelDeadlineError(ModelError):
    """The model did not finish in time."""


class ModelUnavailableError(ModelError):
    """The provider could not be reached, failed, or broke off its reply."""

    retryable = True
