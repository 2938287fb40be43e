"""A tool with a policy behaves as a LangChain tool to the code that invokes it, and is guarded all the same."""

import asyncio
import copy
import io
import pickle
import threading
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import pytest
from langchain.agents.middleware import before_model
from langchain_core.tools import BaseTool, ToolException
from pydantic import ValidationError

from treadle import ToolRuntime, tool, transaction

WAYS = {
    "deepcopy": lambda pay, args: copy.deepcopy(pay).invoke(args),
    "with_config": lambda pay, args: pay.with_config(tags=["x"]).invoke(args),
    "stream": lambda pay, args: "".join(pay.stream(args)),
    "batch": lambda pay, args: pay.batch([args], return_exceptions=True)[0],
}


def caller(function):
    return tool("caller", function, description="Invoke another tool.")


@pytest.mark.parametrize("way", WAYS)
def test_every_way_to_invoke_a_tool_is_guarded(bank, way):
    thread = bank.thread(caller(lambda: WAYS[way](bank.pay, {"amount": 50})))

    assert (len(thread.call("caller").pending), bank.amounts()) == (1, [])
    assert (thread.resume([True]).text, bank.amounts()) == ("paid 50", [50])


class Send(BaseTool):
    name: str = "send"
    description: str = "Send."

    def _run(self, number: int) -> str:
        return f"sent {number}"

    async def _arun(self, number: int) -> str:
        return await asyncio.to_thread(self.invoke, {"number": number})


def test_a_subclass_may_hand_its_call_on_to_its_own_invoke(make_agent):
    thread = make_agent(tool(Send(), approval=True, effect=True)).thread(user="ana")
    thread.call("send", {"number": 1})

    assert thread.resume([True]).text == "sent 1"


def test_a_tool_with_a_policy_can_be_pickled(make_agent):
    send = pickle.loads(pickle.dumps(tool(Send(), approval=True)))

    assert send.invoke({"number": 1}) == "sent 1"
    assert make_agent(caller(lambda: send.invoke({"number": 1}))).thread(user="ana").call("caller").pending


@pytest.mark.parametrize("policy", [{"effect": True}, {"timeout": 30}], ids=str)
def test_a_file_reaches_a_nested_tool_unread(make_agent, policy):
    @tool(**policy)
    def upload(file: Any) -> str:
        """Upload."""
        return f"uploaded {file.read()}"

    agent = make_agent(caller(lambda: upload.invoke({"file": io.StringIO("text")})))

    assert agent.thread(user="ana").call("caller").text == "uploaded text"


@pytest.mark.parametrize(("handler", "text"), [("Bad.", "returned Bad."), (False, "raised")])
def test_bad_arguments_are_handled_or_raised_as_in_langchain(make_agent, handler, text):
    @tool(timeout=30, handle_validation_error=handler)
    def look(number: int) -> str:
        """Look."""
        return "seen"

    def look_badly():
        try:
            return "returned " + look.invoke({"number": "x"})
        except ValidationError:
            return "raised"

    assert make_agent(caller(look_badly)).thread(user="ana").call("caller").text == text


def test_async_middleware_may_invoke_a_tool_that_only_has_a_timeout(make_agent):
    seen = []
    look = tool("look", lambda: "seen", description="Look.", timeout=30)

    @before_model
    async def look_first(state, runtime):
        seen.append(look.invoke({}))

    make_agent(look, middleware=[look_first]).thread(user="ana").run("Hi")

    assert seen == ["seen"]


def test_a_pause_does_not_cut_short_an_effect_in_the_same_task_group(bank):
    steps = []
    has_paused = threading.Event()

    @tool(effect=True)
    async def ship() -> str:
        """Ship."""
        steps.append("started")
        await asyncio.to_thread(has_paused.wait, 60)
        steps.append("ended")
        return "shipped"

    async def ship_and_pay():
        try:
            async with asyncio.TaskGroup() as group:
                group.create_task(ship.ainvoke({}))
                while not steps:
                    await asyncio.sleep(0.01)
                group.create_task(bank.pay.ainvoke({"amount": 50}))
        finally:
            has_paused.set()
        return "both"

    thread = bank.thread(caller(ship_and_pay))
    thread.call("caller")

    assert (thread.resume([True]).text, steps, bank.amounts()) == ("both", ["started", "ended"], [50])


def test_an_effect_within_a_transaction_that_rolls_back_keeps_its_own_commit(make_agent, sql):
    sql("CREATE TABLE credits (amount int)")

    @tool(effect="transaction")
    def credit(runtime: ToolRuntime) -> str:
        """Credit."""
        transaction(runtime).execute("INSERT INTO credits VALUES (1)")
        return "credited"

    reward = tool("reward", lambda: credit.invoke({}), description="Reward.", effect=True)

    @tool(effect="transaction")
    def reward_and_fail(runtime: ToolRuntime) -> str:
        """Reward, and fail."""
        reward.invoke({})
        raise ToolException("No.")

    text = make_agent(reward_and_fail).thread(user="ana").call("reward_and_fail").text

    assert (sql("TABLE credits"), "Already done: reward" in text) == ([{"amount": 1}], True)


def test_a_shared_worker_runs_a_call_as_the_user_whose_config_it_was_given(make_agent):
    paid = []
    workers = []
    queue = asyncio.Queue()
    is_held = threading.Event()
    release = threading.Event()

    @tool(permission="pay", effect=True)
    async def pay(payer: str, runtime: ToolRuntime) -> str:
        """Pay."""
        paid.append((payer, runtime.context.user_id))
        return "paid"

    async def work():
        for _ in range(2):
            payer, its_config, result = await queue.get()
            try:
                result.set_result(await pay.ainvoke({"payer": payer}, its_config))
            except ToolException as refusal:
                result.set_result(str(refusal))

    @tool
    async def pay_in_queue(payer: str, runtime: ToolRuntime) -> str:
        """Pay through a worker, which the first call starts and which so has that call's context."""
        if not workers:
            workers.append(asyncio.create_task(work()))
        result = asyncio.get_running_loop().create_future()
        queue.put_nowait((payer, runtime.config, result))
        text = await result
        if payer == "ana":
            is_held.set()
            await asyncio.to_thread(release.wait, 60)
        return text

    agent = make_agent(pay_in_queue)
    with ThreadPoolExecutor() as pool:
        anas = pool.submit(agent.thread(user="ana", permissions=["pay"]).call, "pay_in_queue", {"payer": "ana"})
        assert is_held.wait(60)
        bobs = agent.thread(user="bob").call("pay_in_queue", {"payer": "bob"})
        release.set()

    assert (paid, anas.result().text, "permission" in bobs.text) == ([("ana", "ana")], "paid", True)
