from examples.shop.account import Account
from examples.shop.sample import add_sample

ADDRESS = {"address1": "示例路 1 号", "city": "示例市", "country": "中国", "zip": "000000"}


def swap(order_id, old, new, method="card"):
    return {"order_id": order_id, "item_ids": old.split(), "new_item_ids": new.split(), "payment_method_id": method}


class Shopper:
    """A sample customer, with 50.00 on their gift card and these orders:

    tea     pending    gift    TEA-100 12.50, POT-GLASS 24.00
    kettle  pending    card    KETTLE-1L 35.90, CUP-WHITE 6.10
    book    processed  paypal  BOOK-LINED 4.50
    shirt   delivered  card    SHIRT-M 19.99, CUP-WHITE 6.10 twice
    lamp    delivered  paypal  LAMP-BLACK 32.00, POT-GLASS 24.00
    """

    def __init__(self, agent, tables, user_id):
        self.agent, self.tables, self.id = agent, tables, user_id
        with tables.writing() as connection:
            add_sample(connection, user_id)
        self.tea, self.kettle, self.book, self.shirt, self.lamp = self.state()[1]

    def ask(self, name, args):
        """Make a call that must wait for approval. Returns its preview, and a function that answers it."""
        thread = self.agent.thread(user=self.id)
        turn = thread.call(name, args)
        assert turn.pending, turn.text
        [call] = turn.pending
        return call.description, lambda answer=True: thread.resume({call.id: answer}).messages[-1]

    def do(self, name, args):
        preview, approve = self.ask(name, args)
        result = approve()
        assert result.status == "success", result.text
        return preview

    def call(self, name, args=None):
        """The result of a call about which no one may be asked."""
        turn = self.agent.thread(user=self.id).call(name, args)
        assert not turn.pending
        return turn.messages[-1]

    def state(self):
        with self.tables.reading() as connection:
            account = Account(connection, self.id)
            return account.customer(), {order.order_id: order for order in account.orders()}

    def order(self, order_id):
        return self.state()[1][order_id]

    def payments(self, order_id):
        return [f"{payment.method_id} {payment.amount}" for payment in self.order(order_id).payments]

    def balance(self):
        return next(str(method.balance) for method in self.state()[0].methods if method.kind == "gift_card")

    def mail(self):
        with self.tables.reading() as connection:
            return connection.execute(
                "SELECT recipient, body FROM shop.outbox WHERE user_id = %s", [self.id]
            ).fetchall()
