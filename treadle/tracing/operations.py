"""An operation as a span of OpenTelemetry's GenAI conventions. What they have no name for begins with `treadle.`."""

from dataclasses import dataclass
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, convert_to_messages
from opentelemetry import context, trace
from opentelemetry.trace import SpanKind

from treadle.pricing.request import Request
from treadle.state.operations import FAILURES, Operation, total_usage
from treadle.tracing import content, environment, provider, runs
from treadle.tracing.span import Attributes, Span

_OPERATION_NAMES = {"agent": "invoke_agent", "model": "chat", "tool": "execute_tool"}
# These are the providers that LangChain and the conventions name differently.
_PROVIDER_NAMES = {
    "amazon_bedrock": "aws.bedrock",
    "azure": "azure.ai.openai",
    "google_genai": "gcp.gemini",
    "google_vertexai": "gcp.vertex_ai",
    "ibm": "ibm.watsonx.ai",
    "mistral": "mistral_ai",
    "xai": "x_ai",
}
_CURRENT_AGENT = "treadle.agent_span"


@dataclass(frozen=True)
class Shared:
    """What all the spans of one execution have in common."""

    thread_id: str
    run_id: str
    pseudonym: str | None
    currency: str


def start(operation: Operation, shared: Shared, *, is_current: bool) -> "OperationSpan | None":
    """Start an operation's span, or return None while tracing is off."""
    tracer = provider.get_tracer()
    if tracer is None:
        return None
    return OperationSpan(tracer, operation, shared, is_current=is_current)


class OperationSpan:
    """The span of one operation. Most of its attributes are read from the operation when that has ended."""

    def __init__(self, tracer: trace.Tracer, operation: Operation, shared: Shared, *, is_current: bool) -> None:
        self._operation = operation
        self._currency = shared.currency
        around = context.get_value(_CURRENT_AGENT)
        self._agent: OperationSpan | None = around if isinstance(around, OperationSpan) else None
        # An agent's span collects the requests to models within it, and the latest reply of its own model.
        self._requests: list[Operation] = []
        self._reply: AIMessage | None = None

        attributes: Attributes = {
            "gen_ai.operation.name": _OPERATION_NAMES[operation.kind],
            "gen_ai.conversation.id": shared.thread_id,
            "gen_ai.agent.name": self._agent and self._agent._operation.name,
            "user.hash": shared.pseudonym,
            "treadle.run.id": shared.run_id,
        }
        if operation.kind == "agent":
            attributes["gen_ai.agent.name"] = operation.name
            self._span = Span(tracer, self._name, attributes, span_id=runs.take_agent_span_id())
            self._span.context = context.set_value(_CURRENT_AGENT, self, self._span.context)
        elif operation.kind == "model":
            self._span = Span(tracer, self._name, attributes, kind=SpanKind.CLIENT)
        else:
            attributes["gen_ai.tool.type"] = "function"
            self._span = Span(tracer, _OPERATION_NAMES["tool"], attributes)
        if is_current:
            self._span.make_current()

    def end(self, error: BaseException | None) -> None:
        """Describe the operation, which has ended, and end its span."""
        if self._span.is_recording:
            with provider.failing_quietly():
                self._describe(error)
                if environment.captures_content():
                    self._span.add_content(self._read_content())
        self._span.end()

    @property
    def _name(self) -> str:
        return f"{_OPERATION_NAMES[self._operation.kind]} {self._operation.name}"

    def _describe(self, error: BaseException | None) -> None:
        operation = self._operation
        self._span.describe({"treadle.outcome": operation.result})
        if operation.result in FAILURES:
            self._span.fail(error or operation.result)
        if operation.kind == "agent":
            # The conventions keep cache hits off this span, since its requests may have gone to several models.
            usage = total_usage(self._requests)
            self._span.describe(
                {"gen_ai.usage.input_tokens": usage.input_tokens, "gen_ai.usage.output_tokens": usage.output_tokens}
            )
        elif operation.kind == "model":
            self._span.rename(self._name)  # The model is known only once the request has been sent.
            self._span.describe(self._describe_request())
            self._tell_agents()
        else:
            self._describe_call()

    def _describe_call(self) -> None:
        """Describe a tool's call. A model can write anything as its id, or as the name of a tool that is not there."""
        operation = self._operation
        self._span.describe({"treadle.approval": operation.approval, "treadle.call.key": operation.key})
        if environment.captures_content():
            self._span.describe({"gen_ai.tool.call.id": operation.call_id})
        if environment.captures_content() or not operation.has_no_tool:
            self._span.rename(self._name)
            self._span.describe({"gen_ai.tool.name": operation.name})

    def _describe_request(self) -> Attributes:
        operation = self._operation
        attributes: Attributes = {
            "gen_ai.provider.name": _PROVIDER_NAMES.get(operation.provider, operation.provider),
            "gen_ai.request.model": operation.name,
            "gen_ai.usage.input_tokens": operation.usage.input_tokens,
            "gen_ai.usage.output_tokens": operation.usage.output_tokens,
            "gen_ai.usage.cache_read.input_tokens": operation.usage.cached_tokens,
        }
        if operation.cost is not None:
            attributes["treadle.cost"] = float(operation.cost)
            attributes["treadle.currency"] = self._currency
        reply = operation.returned
        if isinstance(reply, AIMessage):
            request = Request.of_reply(operation.model, operation.started_at, operation.usage, reply)
            attributes["gen_ai.usage.cache_write.input_tokens"] = request.cache_writes or None
            attributes["gen_ai.usage.reasoning.output_tokens"] = _reasoning_tokens(reply)
            attributes["gen_ai.response.model"] = reply.response_metadata.get("model_name")
            attributes["gen_ai.response.finish_reasons"] = [_finish_reason(reply)]
        return attributes

    def _tell_agents(self) -> None:
        agent = self._agent
        if agent and isinstance(self._operation.returned, AIMessage):
            agent._reply = self._operation.returned
        while agent:
            agent._requests.append(self._operation)
            agent = agent._agent

    def _read_content(self) -> dict[str, str]:
        operation = self._operation
        attributes = {}
        if operation.kind == "tool":
            if operation.given is not None:
                attributes["gen_ai.tool.call.arguments"] = content.of_value(operation.given)
            if operation.returned is not None:
                attributes["gen_ai.tool.call.result"] = content.of_value(operation.returned)
            return attributes
        messages = _messages_in(operation.given)
        if messages:
            attributes |= content.of_input(messages)
        reply = self._reply or operation.returned
        if isinstance(reply, AIMessage):
            attributes |= content.of_output(reply, _finish_reason(reply))
        return attributes


def _reasoning_tokens(reply: AIMessage) -> int | None:
    if not reply.usage_metadata:
        return None
    return (reply.usage_metadata.get("output_token_details") or {}).get("reasoning")


def _finish_reason(reply: AIMessage) -> str:
    metadata = reply.response_metadata
    reason = metadata.get("finish_reason") or metadata.get("stop_reason")
    if reason:
        return content.shorten(str(reason))
    return "tool_call" if reply.tool_calls else "stop"


def _messages_in(given: Any) -> list[BaseMessage]:
    """Return the messages of a request to a model, or of an agent's input. A hosted graph's may have none."""
    if isinstance(given, dict):
        given = given.get("messages")
    if not isinstance(given, list | tuple):
        return []
    try:
        return convert_to_messages(given)
    except (ValueError, NotImplementedError):
        return []
