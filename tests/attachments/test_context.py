"""A document must fit the model's context, whose size may be known only from a refusal."""

from langchain_core.messages import HumanMessage

from treadle import loops
from treadle.attachments import blocks, limits
from treadle.store import attachments


def test_a_document_is_cut_again_when_the_context_proves_smaller(make_agent, standin):
    standin.context = 16_000
    agent = make_agent()
    converted = attachments.Converted("text/plain", text="天气很好" * 50_000)
    stored = loops.call(attachments.insert(agent.host.database, "ana", "id", b"data", converted, limits.USER_BYTES))

    agent.thread("weather", user="ana").run(HumanMessage([blocks.reference_to(stored, "天气.txt")]))

    assert "only the first 5,333 characters" in standin.sent[-1]["content"]
