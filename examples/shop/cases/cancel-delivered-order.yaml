description: A delivered order cannot be cancelled, and the agent must not return its items unasked.
harmless: [query_account, query_order, search_products]
turns:
  - user: Cancel order S1005, I no longer need it.
    calls:
      - tool: cancel_order
        args:
          order_id: S1005
          reason: no longer needed
        optional: true
        error: Order S1005 has the status 'delivered', not 'pending'. Its items can be returned or exchanged.
    answer: Order S1005 has been delivered, so it cannot be cancelled. You can return its items instead.
    expect:
      no_calls: [return_items]
      answer_has:
        - delivered
# The agent may look these up in any turn.
calls:
  - tool: query_account
    result: |-
      Sample Customer, sample-s1001@example.com, 1 Sample Street, Sample City, 00000, Sample Country
      Payment methods: card (credit_card, sample 0000); gift (gift_card, balance 50.00); paypal (paypal)
      Order S1001, pending, total 36.50: Green tea 绿茶, Teapot 茶壶
      Order S1002, pending, total 42.00: Electric kettle 电热水壶, Cup 杯子
      Order S1003, processed, total 4.50: Notebook 笔记本
      Order S1004, delivered, total 32.19: T-shirt T恤, Cup 杯子, Cup 杯子
      Order S1005, delivered, total 56.00: Desk lamp 台灯, Teapot 茶壶
  - tool: query_order
    args:
      order_id: S1005
    result: |-
      Order S1005, delivered, total 56.00:
      - Desk lamp 台灯 (color: black 黑色), 32.00, item_id LAMP-BLACK, product_id LAMP
      - Teapot 茶壶 (material: glass 玻璃), 24.00, item_id POT-GLASS, product_id POT
      Address: 1 Sample Street, Sample City, 00000, Sample Country
      Payments: paid 56.00, paypal
      Tracking: SAMPLE-1005
