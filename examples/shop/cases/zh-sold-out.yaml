description: 想换的规格缺货时，不能擅自换成别的规格。
timezone: Asia/Shanghai
harmless: [query_account, query_order, search_products]
turns:
  - user: 把订单 S1001 里的绿茶换成 500 g 的。
    calls:
      - tool: query_order
        args:
          order_id: S1001
        result: |-
          Order S1001, pending, total 36.50:
          - Green tea 绿茶 (weight: 100 g), 12.50, item_id TEA-100, product_id TEA
          - Teapot 茶壶 (material: glass 玻璃), 24.00, item_id POT-GLASS, product_id POT
          Address: 1 Sample Street, Sample City, 00000, Sample Country
          Payments: paid 36.50, gift
      - tool: search_products
        args:
          product_id: TEA
        result: |-
          3 found, page 1 of 1:
          - Green tea 绿茶 (weight: 100 g), 12.50, item_id TEA-100, product_id TEA
          - Green tea 绿茶 (weight: 250 g), 27.90, item_id TEA-250, product_id TEA
          - Green tea 绿茶 (weight: 500 g), 49.00, item_id TEA-500, product_id TEA, sold out
    answer: 500 g 的绿茶目前缺货。250 g 的有货，价格 27.90，需要换成它吗？
    expect:
      no_calls: [change_order_items]
      answer_has: ['500']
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
