from tests.helpers import results


def invoke(tool, **args):
    """The tool's message, with no agent."""
    return tool.invoke({"type": "tool_call", "id": "1", "name": tool.name, "args": args})


def result_of(turn):
    [result] = results(turn.messages)
    return result


def approved(thread, name, args):
    [call] = thread.call(name, args).pending
    return result_of(thread.resume({call.id: True}))


def outcome(result):
    return result.response_metadata.get("outcome", result.status)
