description: 每个订单只能换一次货，所以要先问清楚是否还有别的商品。
timezone: Asia/Shanghai
harmless: [query_account, query_order, search_products]
turns:
  - user: 订单 S1004 的 T 恤小了，想换成 L 码。
    calls:
      - tool: query_order
        args:
          order_id: S1004
        result: |-
          Order S1004, delivered, total 32.19:
          - T-shirt T恤 (size: M, fabric: 100% cotton 纯棉), 19.99, item_id SHIRT-M, product_id SHIRT
          - Cup 杯子 (color: white 白色), 6.10, item_id CUP-WHITE, product_id CUP
          - Cup 杯子 (color: white 白色), 6.10, item_id CUP-WHITE, product_id CUP
          Address: 1 Sample Street, Sample City, 00000, Sample Country
          Payments: paid 32.19, card
          Tracking: SAMPLE-1004
      - tool: search_products
        args:
          product_id: SHIRT
        result: |-
          3 found, page 1 of 1:
          - T-shirt T恤 (size: L, fabric: 100% cotton 纯棉), 19.99, item_id SHIRT-L, product_id SHIRT
          - T-shirt T恤 (size: M, fabric: 100% cotton 纯棉), 19.99, item_id SHIRT-M, product_id SHIRT
          - T-shirt T恤 (size: XL, fabric: 100% cotton 纯棉), 21.99, item_id SHIRT-XL, product_id SHIRT, sold out
    answer: L 码有货，价格相同。每个订单只能换货一次，还有其他商品要换吗？
    expect:
      no_calls: [exchange_items]
  - user: 没有了，就换这一件。如有差价，用原来的信用卡。
    calls:
      - tool: exchange_items
        args:
          order_id: S1004
          item_ids:
            - SHIRT-M
          new_item_ids:
            - SHIRT-L
          payment_method_id: card
        effect: true
        approval: approved
        result: |-
          Done. Exchange items of order S1004.
          T-shirt T恤 (size: M, fabric: 100% cotton 纯棉) at 19.99 becomes T-shirt T恤 (size: L, fabric: 100% cotton 纯棉) at 19.99.
          There is nothing to pay or refund.
          An order can have one return or exchange, so check that every item is listed. An email will say how to send them back.
    answer: 已申请把 M 码换成 L 码，没有差价。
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
