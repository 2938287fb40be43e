"""The messages that users send. Each holds the script that the stand-in model plays for it."""

from random import Random

from benchmarks.fault_run.records import Effect, Json, Records, Turn
from tests.standin import calls, script

APPROVAL_ABOVE = 100
EFFECT_TOOLS = ["send", "charge", "book"]


def plain(ticket: str) -> Turn:
    answer = f"Answer to {ticket}"
    return Turn(ticket, script({"say": answer, "chunks": 2}, text=ticket), answer)


def compose(random: Random, records: Records, user: str, ticket: str) -> Turn:
    kind = random.choices(["talk", "note", "effects", "approvals", "misbehaviour"], [25, 10, 33, 20, 12])[0]
    if kind == "misbehaviour":
        name, step = random.choice(list(_misbehaviours(random, ticket).items()))
        records.tally[f"faults: model {name}"] += 1
        return Turn(ticket, script(step, text=ticket), answer=None)

    steps = [calls(("note", {"ticket": ticket}))] if kind == "note" else []
    if kind in ("effects", "approvals"):
        amounts = [
            500 if kind == "approvals" else 5,
            *random.choice([[], [], [5], [500 if kind == "approvals" else 5]]),
        ]
        effects = [Effect(user, f"{ticket}.{number}", amount) for number, amount in enumerate(amounts)]
        records.allowed |= {effect for effect in effects if effect.amount <= APPROVAL_ABOVE}
        steps = [calls(*((random.choice(EFFECT_TOOLS), {"ticket": e.ticket, "amount": e.amount}) for e in effects))]

    answer = f"Answer to {ticket}"
    last: Json = {"say": answer, "chunks": 3, "pace": random.choice([0, 0.1])}
    if random.random() < 0.03:
        records.tally["faults: model fails once"] += 1
        last["attempts"] = [{"status": random.choice([429, 500, 503])}]
    return Turn(ticket, script(*steps, last, text=ticket), answer, asks=kind == "approvals")


def _misbehaviours(random: Random, ticket: str) -> dict[str, Json]:
    """None of these calls is allowed, so any that runs is counted."""
    name, args = random.choice(EFFECT_TOOLS), {"ticket": f"{ticket}.0", "amount": 5}
    cut_short = f'{{"ticket": "{ticket}.0", "amount": 5'
    return {
        "drops its stream": calls((name, args), drop=True),
        "runs out of tokens": calls((name, cut_short), finish="length"),
        "sends broken JSON": calls((name, cut_short)),
        "sends wrong arguments": calls((name, args | {"amount": "all"})),
        "invents a tool": calls(("transfer", args)),
        "says nothing": {"say": ""},
        "refuses": {"status": 402},
    }
