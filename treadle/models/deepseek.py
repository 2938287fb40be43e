"""What DeepSeek needs beyond the OpenAI API."""

from typing import Any, ClassVar

from langchain_core.language_models import LanguageModelInput
from langchain_deepseek import ChatDeepSeek

from treadle.host.execution import current_execution
from treadle.models.openai_chat import StrictChat
from treadle.models.requests import Json


class DeepSeekChat(ChatDeepSeek, StrictChat):
    """Sends each reply's reasoning back, names the end user by a pseudonym, and can be made to call a tool."""

    always_wants_reasoning: ClassVar[bool] = True

    def _get_request_payload(
        self, input_: LanguageModelInput, *, stop: list[str] | None = None, **options: Any
    ) -> Json:
        payload = super()._get_request_payload(input_, stop=stop, **options)
        extra_body = dict(payload.pop("extra_body", None) or {})
        execution = current_execution.get()
        if execution:
            extra_body.setdefault("user_id", execution.pseudonym)
        if payload.get("tool_choice") not in (None, "auto", "none"):
            _allow_forced_call(payload, extra_body)
        extra_body = {key: value for key, value in extra_body.items() if value is not None}
        if extra_body:
            payload["extra_body"] = extra_body
        return payload


def _allow_forced_call(payload: Json, extra_body: Json) -> None:
    """Change a request that forces a tool call, as `with_structured_output` does, so that DeepSeek accepts it."""
    if extra_body.get("safety_check") == {"level": "high"}:
        payload["tool_choice"] = "auto"
    else:
        extra_body["thinking"] = {"type": "disabled"}
        payload.pop("reasoning_effort", None)
