"""What the model is shown is not lost to other items, other models or a summary that fails."""

from langchain.agents.middleware import wrap_model_call
from langchain_deepseek import ChatDeepSeek

from tests.standin import serving
from treadle.tools import calculate


def test_only_the_preferences_own_namespace_counts(make_agent, standin):
    agent = make_agent()
    store = agent.store("ana")
    store.put(("preferences",), "city", {"value": "Hangzhou"})
    store.put(("preferences",), "photo", {"value": "x" * 200_000})
    for number in range(100):
        store.put(("preferences", "ui"), f"panel {number}", {"value": "open"})
    thread = agent.thread(user="ana")

    thread.call("set_preference", {"key": "units", "value": "metric"})
    thread.run("Hello")

    notes = [message["content"] for message in standin.sent if "saved preferences" in str(message["content"])]
    assert notes[-1].endswith('{"city": "Hangzhou", "units": "metric"}]')


def test_a_small_models_refusal_does_not_shrink_the_window_of_a_large_one(make_agent, standin):
    with serving() as small:
        small.context = 3000
        small_model = ChatDeepSeek(model="deepseek-flash", api_base=small.url, default_headers={"connection": "close"})

        @wrap_model_call
        async def by_user(request, handler):
            if request.runtime.context.user_id == "ana":
                request = request.override(model=small_model)
            return await handler(request)

        agent = make_agent(calculate, middleware=[by_user])
        for user in ("ana", "bo"):
            thread = agent.thread(user=user)
            for number in range(6):
                thread.run(f"问{number}" + "长" * 1000)

    assert "[Summary of" in str(small.sent)
    assert "[Summary of" not in str(standin.sent)


def test_a_summary_that_is_refused_leaves_the_previous_one(make_agent, standin):
    @wrap_model_call
    async def redact(request, handler):
        messages = [m.model_copy(update={"content": m.text.replace("FORBIDDEN", "")}) for m in request.messages]
        return await handler(request.override(messages=messages))

    agent = make_agent(calculate, middleware=[redact], limits={"context_tokens": 4000})
    agent.store("ana").put(("preferences",), "city", {"value": "Hangzhou"})
    thread = agent.thread(user="ana")
    while "[Summary of" not in str(standin.requests):
        thread.run("长" * 600)
    previous = standin.sent[1]["content"]

    for _ in range(12):
        thread.run("FORBIDDEN" + "长" * 600)

    assert len(standin.sent) < 12
    assert standin.sent[1]["content"] == previous
