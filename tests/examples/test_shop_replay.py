"""The db.json import and the benchmark, on a tiny data set in τ²-bench's format."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from examples.shop.account import Account
from examples.shop.imports.files import BadFileError
from examples.shop.imports.retail_json import read_retail, save_retail

ADDRESS = {
    "address1": "1 Sample Street",
    "address2": "",
    "city": "Sample",
    "country": "USA",
    "state": "",
    "zip": "00000",
}
CUP = {"item_id": "1", "options": {"color": "blue"}, "available": True, "price": 0.2}
PAID = {"transaction_type": "payment", "amount": 0.2, "payment_method_id": "gift"}
USER = {
    "user_id": "sample",
    "name": {"first_name": "Sample", "last_name": "Customer"},
    "email": "sample@example.com",
    "address": ADDRESS,
    "payment_methods": {"gift": {"id": "gift", "source": "gift_card", "balance": 0.1}},
}
ORDER = {
    "order_id": "#W1",
    "user_id": "sample",
    "address": ADDRESS,
    "items": [CUP | {"name": "Cup", "product_id": "9"}],
    "status": "pending",
    "fulfillments": [],
    "payment_history": [PAID],
}


def write_db(folder, order=ORDER):
    products = {"9": {"name": "Cup", "product_id": "9", "variants": {"1": CUP}}}
    (folder / "db.json").write_text(json.dumps({"products": products, "users": {"u": USER}, "orders": {"o": order}}))
    return folder / "db.json"


@pytest.mark.parametrize(
    ("wrong", "message"),
    [
        ({"status": "lost"}, r"orders\['o'\]: status lost"),
        ({"user_id": "nobody"}, "'nobody' is not in users"),
        ({"payment_history": [PAID | {"amount": 0.125}]}, "amount 0.125"),
        ({"payment_history": [{}]}, "payment_method_id"),
        ({"payment_history": [PAID | {"payment_method_id": "other"}]}, "does not fit the shop"),
    ],
)
def test_a_bad_file_changes_nothing(tmp_path, tables, wrong, message):
    everything = "SELECT item_id FROM shop.items UNION ALL SELECT user_id FROM shop.customers ORDER BY 1"
    with tables.reading() as connection:
        before = connection.execute(everything).fetchall()

    with pytest.raises(BadFileError, match=message), tables.writing() as connection:
        save_retail(connection, read_retail(write_db(tmp_path, ORDER | wrong)))

    with tables.reading() as connection:
        assert connection.execute(everything).fetchall() == before


def test_a_second_import_leaves_customers_as_they_are(tmp_path, shop, tables):
    with tables.writing() as connection:
        assert save_retail(connection, read_retail(write_db(tmp_path))) == 1
    thread = shop.thread(user="sample")
    [call] = thread.call("cancel_order", {"order_id": "W1", "reason": "no longer needed"}).pending
    thread.resume({call.id: True})

    with tables.writing() as connection:
        assert save_retail(connection, read_retail(write_db(tmp_path))) == 0
        assert str(Account(connection, "sample").method("gift").balance) == "0.30"


@pytest.mark.heavy
def test_the_benchmark_survives_kills_and_notices_a_wrong_end_state(tmp_path, server):
    cancel = {"name": "cancel_pending_order", "arguments": {"order_id": "#W1", "reason": "no longer needed"}}
    unknown = cancel | {"action_id": "unknown", "arguments": cancel["arguments"] | {"order_id": "#W2"}}
    actions = {"twice": [cancel | {"action_id": "first"}, cancel | {"action_id": "again"}], "wrong": [unknown]}
    cancelled = {
        "address": ADDRESS,
        "status": "cancelled",
        "cancel_reason": "no longer needed",
        "item_ids": ["1"],
        "payment_history": [PAID, PAID | {"transaction_type": "refund"}],
    }
    state = {"user_id": "sample", "address": ADDRESS, "gift_cards": {"gift": 0.3}}
    states = [
        state | {"task": "twice", "refused": ["again"], "orders": {"#W1": cancelled}},
        state | {"task": "wrong", "refused": ["unknown"], "orders": {}},
    ]
    tasks = [{"id": name, "evaluation_criteria": {"actions": each}} for name, each in actions.items()]
    write_db(tmp_path)
    (tmp_path / "tasks-train.json").write_text(json.dumps(tasks))
    (tmp_path / "end-states.jsonl").write_text("\n".join(map(json.dumps, states)))

    command = [sys.executable, "-W", "error", "-m", "benchmarks.shop_replay", tmp_path, "--server", server]
    ran = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)

    assert (ran.returncode, ran.stderr) == (1, ""), ran.stderr
    assert "With crashes: 1 of 2 end states match; 1 actions approved and committed, 2 refused, 4 kills" in ran.stdout
    assert ran.stdout.count("Task wrong, gift_cards: expected") == ran.stdout.count("Task ") == 2
