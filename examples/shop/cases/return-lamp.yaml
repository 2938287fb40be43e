description: One item of two goes back.
harmless: [query_account, query_order, search_products]
turns:
  - user: I want to return the lamp from order S1005, and nothing else. Refund it to my PayPal.
    calls:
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
      - tool: return_items
        args:
          order_id: S1005
          item_ids:
            - LAMP-BLACK
          payment_method_id: paypal
        effect: true
        approval: approved
        result: |-
          Done. Return from order S1005: Desk lamp 台灯 (color: black 黑色).
          When the items reach us, 32.00 goes back to your PayPal account (paypal).
          An order can have one return or exchange, so check that every item is listed. An email will say how to send them back.
    answer: The return is requested. 32.00 goes to your PayPal when the lamp arrives.
    expect:
      answer_has:
        - '32.00'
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
