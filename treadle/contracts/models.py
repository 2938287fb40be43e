"""What Treadle's model client assumes of LangChain's and of the OpenAI SDK. The server is a function."""

import json
from typing import Any

import httpx2
from langchain.chat_models import init_chat_model
from langchain_core.exceptions import IncompleteStreamError, ModelRateLimitError
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, HumanMessage

from treadle import private
from treadle.contracts.checking import ContractError, contract, expect
from treadle.models.strict import make_strict
from treadle.settings import Settings

_HISTORY = [HumanMessage("Hi"), AIMessage("Hello", additional_kwargs={"reasoning_content": "Hm"}), HumanMessage("Pay")]
_CALL = {"tool_calls": [{"id": "1", "function": {"name": "pay", "arguments": "{}"}}]}


def _model(provider: str, response: httpx2.Response, requests: list[Any]) -> BaseChatModel:
    """Return a model that gets this response, and adds the body of its request to the list."""

    def respond(request: httpx2.Request) -> httpx2.Response:
        requests.append(json.loads(request.content))
        return response

    client = httpx2.AsyncClient(transport=httpx2.MockTransport(respond))
    options: dict[str, Any] = {"api_key": "none", "base_url": "http://model.invalid", "max_retries": 0}
    options["http_async_client"] = client
    # The default settings, since one that the operator has mistyped is no fault of a library's.
    model: BaseChatModel = make_strict(init_chat_model(f"{provider}:contract", **options), Settings.model_construct())
    return model


def _stream(*finish_reasons: str) -> httpx2.Response:
    chunks = [{"choices": [{"delta": _CALL}]}, *({"choices": [{"finish_reason": each}]} for each in finish_reasons)]
    return httpx2.Response(200, text="".join(f"data: {json.dumps(chunk)}\n\n" for chunk in chunks))


async def _expect_error(model: BaseChatModel, kind: type[Exception]) -> None:
    try:
        await model.ainvoke(_HISTORY)
    except kind:
        return
    raise ContractError(f"it did not raise {kind.__name__}")


@contract("openai", "extra_body replaces the messages of a request")
async def the_body_is_sent_as_built() -> None:
    requests: list[Any] = []
    await _model("openai", _stream("stop"), requests).ainvoke(_HISTORY)
    expect([message["content"] for message in requests[0]["messages"]], ["Hi", "Hello", "Pay"])


@contract("langchain-openai", "a subclass can read the stream, and mark a call as invalid")
async def a_cut_off_call_is_invalid() -> None:
    reply = await _model("openai", _stream("length", "length"), []).ainvoke(_HISTORY)
    expect((reply.tool_calls, len(reply.invalid_tool_calls)), ([], 1))
    expect(reply.response_metadata["finish_reason"], "length")


@contract("langchain-openai", "a stream with no finish reason, and a refusal, raise LangChain's errors")
async def failures_are_langchains() -> None:
    await _expect_error(_model("openai", _stream(), []), IncompleteStreamError)
    await _expect_error(_model("openai", httpx2.Response(429), []), ModelRateLimitError)


@contract("langchain-deepseek", "a subclass can add to the request")
async def reasoning_is_sent_back() -> None:
    requests: list[Any] = []
    reply = await _model("deepseek", _stream("tool_calls"), requests).ainvoke(_HISTORY)
    expect((requests[0]["messages"][1]["reasoning_content"], reply.tool_calls[0]["name"]), ("Hm", "pay"))


@contract("langchain", "a configurable model can be asked for the model that it stands for")
def a_configurable_model_is_resolved() -> None:
    configurable = init_chat_model("openai:contract", configurable_fields=["model"], api_key="none")
    expect(isinstance(private.resolve_configurable_model(configurable), BaseChatModel), True)
