"""`Agent(response_format=...)`: ending each turn with data that fits a schema.

The model is offered a tool for its answer, and is never forced to call it, which DeepSeek refuses while it thinks.
The call is stored as a reply whose text is JSON. So it is no tool to anyone else, and no user can call it.
"""

import json
import re
from dataclasses import dataclass
from typing import Any

from jsonschema import SchemaError
from langchain.agents.middleware import AgentMiddleware, ModelRequest, ModelResponse
from langchain.agents.structured_output import AutoStrategy, ProviderStrategy, ToolStrategy
from langchain_core.messages import AIMessage, BaseMessage, HumanMessage
from pydantic import PydanticUserError, TypeAdapter, ValidationError

from treadle.calls import json_schema
from treadle.errors import DefinitionError, InvalidInputError, ModelFormatError
from treadle.graph.execution import current_chat
from treadle.graph.model_call import ModelHandler
from treadle.models import replies
from treadle.state.messages import origin
from treadle.state.values import to_json

ANSWER_TOOL = "final_answer"
STRUCTURED_RESPONSE = "structured_response"
"""The state field that holds the answer as JSON data. LangChain's agents use the same name."""

_TRIES = 3
_PROBLEMS_SHOWN = 10
_FENCED = re.compile(r"```(?:json)?(.*)```", re.DOTALL)
_DESCRIPTION = "Give your answer to the user. End every turn by calling this alone, once any other tools have returned."
_CORRECTION = f"[Your reply was not accepted: {{}} Call {ANSWER_TOOL} once, with arguments that fit its schema.]"


@dataclass(frozen=True)
class Answer:
    """A valid answer, as the schema's own type and as JSON data."""

    value: Any
    data: Any


class ResponseFormat:
    """A schema for answers: a pydantic model, a dataclass, a TypedDict or a JSON Schema."""

    def __init__(self, schema: Any) -> None:
        if isinstance(schema, AutoStrategy | ProviderStrategy | ToolStrategy):
            schema = schema.schema
        self._adapter: TypeAdapter[Any] | None = None
        try:
            if isinstance(schema, dict):
                json_schema.check_schema(schema)
                self._schema = schema
            else:
                self._adapter = TypeAdapter(schema)
                self._schema = self._adapter.json_schema()
        except (PydanticUserError, SchemaError, ValueError) as error:
            raise DefinitionError(f"response_format= cannot be described to a model: {error}") from error

        parameters = json_schema.with_root_spelt_out(self._schema)
        if parameters.get("type") != "object":
            raise DefinitionError(
                "response_format= takes a pydantic model, a dataclass, a TypedDict or the JSON Schema of an object. "
                "Make a list or a choice of types one of its fields."
            )
        function = {"name": ANSWER_TOOL, "description": _DESCRIPTION, "parameters": parameters}
        self.tool = {"type": "function", "function": function}
        """The tool that the model is offered, in OpenAI's format."""

    def validate(self, text: str) -> Answer:
        """Return the answer that this JSON text holds, or raise InvalidInputError with what is wrong."""
        try:
            data = replies.parse_arguments(text.strip() or "null")
        except InvalidInputError:
            raise InvalidInputError("It is not a JSON object.") from None
        try:
            if self._adapter is None:
                data = json_schema.validate(self._schema, data)
                return Answer(data, data)
            value = self._adapter.validate_json(json.dumps(data))
        except ValidationError as error:
            problems = [f"{'.'.join(map(str, each['loc']))}: {each['msg']}." for each in error.errors()]
            raise InvalidInputError(" ".join(problems[:_PROBLEMS_SHOWN])) from None
        return Answer(value, to_json(self._adapter.dump_python(value, mode="json", by_alias=True)))

    def find_answer(self, messages: list[Any]) -> Answer | None:
        """Return the answer that ends these messages. There is none after a notice, a call or a tool's result."""
        if not messages or not _is_final_reply(messages[-1]):
            return None
        try:
            return self.validate(messages[-1].text)
        except InvalidInputError:
            return None  # A middleware has rewritten it.


class StructuredAnswer(AgentMiddleware[Any, Any]):
    """Asks the model again until its answer fits. Tries that fail are neither streamed nor stored.

    Its hooks are the turn's first and last. So the state has no earlier turn's answer after a failure or a stop,
    and none that a user's middleware has since rewritten.
    """

    def __init__(self, response_format: ResponseFormat) -> None:
        self._format = response_format

    async def abefore_agent(self, state: Any, runtime: Any) -> dict[str, Any]:
        return {STRUCTURED_RESPONSE: None}

    async def aafter_agent(self, state: Any, runtime: Any) -> dict[str, Any]:
        answer = self._format.find_answer(state["messages"])
        return {STRUCTURED_RESPONSE: answer and answer.data}

    async def awrap_model_call(self, request: ModelRequest[Any], handler: ModelHandler) -> ModelResponse[Any]:
        current_chat.get().streams_replies = False
        problem = ""
        for _ in range(_TRIES):
            response = await handler(request)
            reply = response.result[-1]
            if not isinstance(reply, AIMessage) or origin(reply):
                return response
            try:
                return ModelResponse([*response.result[:-1], self._accept(reply)])
            except InvalidInputError as error:
                problem = str(error)
            refused = _as_text_reply(reply, _answer_text(reply))
            request = request.override(messages=[*request.messages, refused, HumanMessage(_CORRECTION.format(problem))])
        raise ModelFormatError(f"The model's answer did not fit response_format in {_TRIES} tries. {problem}")

    def _accept(self, reply: AIMessage) -> AIMessage:
        """Return the reply as it is to be stored, or raise InvalidInputError."""
        calls = [call for call in reply.tool_calls if call["name"] != ANSWER_TOOL]
        invalid_calls = [call for call in reply.invalid_tool_calls if call["name"] != ANSWER_TOOL]
        if calls or invalid_calls:
            # An answer beside other calls was written before their results were known.
            return reply.model_copy(update={"tool_calls": calls, "invalid_tool_calls": invalid_calls})
        if replies.hit_output_limit(reply):
            raise InvalidInputError("It was cut off at the output limit, so make it shorter.")
        if reply.invalid_tool_calls:
            raise InvalidInputError(str(reply.invalid_tool_calls[0]["error"]))
        if any(call["args"] != reply.tool_calls[0]["args"] for call in reply.tool_calls):
            raise InvalidInputError("It gave several answers.")
        text = _answer_text(reply)
        self._format.validate(text)
        return _as_text_reply(reply, text)


def _is_final_reply(message: BaseMessage) -> bool:
    return isinstance(message, AIMessage) and not message.tool_calls and not origin(message)


def _answer_text(reply: AIMessage) -> str:
    """Return the JSON of a reply's answer, which the model may have written as text in place of a call."""
    if reply.tool_calls:
        return json.dumps(reply.tool_calls[0]["args"], ensure_ascii=False)
    text = reply.text.strip()
    fenced = _FENCED.fullmatch(text)
    if fenced:
        return fenced[1].strip()
    return text


def _as_text_reply(reply: AIMessage, text: str) -> AIMessage:
    update = {
        "content": text or "…",
        "tool_calls": [],
        "invalid_tool_calls": [],
        "additional_kwargs": replies.kwargs_without_calls(reply),
    }
    return reply.model_copy(update=update)
