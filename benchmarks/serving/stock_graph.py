"""A graph that knows nothing of Treadle. Its `messages` use `add_messages`."""

from langchain.agents import create_agent
from langchain_deepseek import ChatDeepSeek

from benchmarks.serving.track import track

# The stock client does not send reasoning back, so it fails with thinking on.
model = ChatDeepSeek(model="deepseek-flash", extra_body={"thinking": {"type": "disabled"}})
graph = create_agent(model, [track], system_prompt="Be brief.")
