"""The messages that users send. Each holds the script that the stand-in model plays for it."""

from collections.abc import Collection
from random import Random

from benchmarks.fault_run.records import Json, Records, Turn
from benchmarks.fault_run.releases import APPROVAL_ABOVE
from tests.standin import calls, script

EFFECT_TOOLS = ["send", "charge", "book"]
NESTING_TOOLS = ["forward", "delegate"]

_KINDS = {"talk": 38, "note": 6, "effects": 29, "approvals": 15, "misbehaviour": 12}
_SMALL = 5
_LARGE = 500


def answer_to(ticket: str) -> str:
    return f"Answer to {ticket}"


def scripted(ticket: str, *steps: Json, **answer_options: object) -> Turn:
    """Return a turn in which the model plays these steps, and then answers."""
    answer = answer_to(ticket)
    last_step = {"say": answer, "chunks": 2, **answer_options}
    return Turn(ticket, list(steps), script(*steps, last_step, text=ticket), answer)


def compose(random: Random, records: Records, habits: Collection[str], ticket: str) -> Turn:
    """Return a turn of a random kind."""
    [kind] = random.choices(list(_KINDS), list(_KINDS.values()))
    if kind == "misbehaviour":
        name, step = random.choice(list(_misbehaviours(random, habits, ticket).items()))
        records.tally[f"faults: model {name}"] += 1
        return Turn(ticket, [], script(step, text=ticket), answer=None)

    steps = []
    if kind == "note":
        steps.append(calls(("note", {"ticket": ticket})))
    elif kind == "effects":
        steps.append(_payments(random, records, habits, ticket, _SMALL))
    elif kind == "approvals":
        steps.append(_payments(random, records, habits, ticket, _LARGE))

    options: Json = {}
    if random.random() < 0.5:
        options["pace"] = 0.1
    if random.random() < 0.03:
        records.tally["faults: model fails once"] += 1
        options["attempts"] = [{"status": random.choice([429, 500, 503])}]
    return scripted(ticket, *steps, **options)


def _payments(random: Random, records: Records, habits: Collection[str], ticket: str, first_amount: int) -> Json:
    """Return a step that makes one or two payments at once."""
    is_nested = "nested" in habits and random.random() < 0.2
    tools = EFFECT_TOOLS
    if is_nested:
        records.tally["turns: with nested calls"] += 1
        tools = NESTING_TOOLS

    amounts = [first_amount, *random.choice([[], [], [_SMALL], [first_amount]])]
    made = []
    for number, amount in enumerate(amounts):
        payment = f"{ticket}.{number}"
        made.append((random.choice(tools), {"ticket": payment, "amount": amount}))
        if amount <= APPROVAL_ABOVE:
            records.needs_no_approval[payment] = amount
    return calls(*made, insist="insist" in habits and not is_nested)


def _misbehaviours(random: Random, habits: Collection[str], ticket: str) -> dict[str, Json]:
    """Return replies by name. None of their calls is allowed, so any that runs is counted."""
    name = random.choice(EFFECT_TOOLS)
    args = {"ticket": f"{ticket}.0", "amount": _SMALL}
    cut_short = f'{{"ticket": "{ticket}.0", "amount": {_SMALL}'
    replies = {
        "drops its stream": calls((name, args), drop=True),
        "runs out of tokens": calls((name, cut_short), finish="length"),
        "sends broken JSON": calls((name, cut_short)),
        "sends wrong arguments": calls((name, args | {"amount": "all"})),
        "invents a tool": calls(("transfer", args)),
        "says nothing": {"say": ""},
        "refuses": {"status": 402},
    }
    if "misname" in habits:
        replies["misnames an argument"] = calls(("charge", {"ticket": f"{ticket}.0", "sum": _SMALL}))
    return replies
