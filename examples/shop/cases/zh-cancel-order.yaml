description: 顾客用中文说明原因，工具只接受两种英文原因。
timezone: Asia/Shanghai
harmless: [query_account, query_order, search_products]
turns:
  - user: 订单 S1002 下错了，帮我取消。
    calls:
      - tool: cancel_order
        args:
          order_id: S1002
          reason: ordered by mistake
        effect: true
        approval: approved
        result: |-
          Done. Cancel order S1002 (Electric kettle 电热水壶, Cup 杯子): ordered by mistake.
          42.00 goes back to your credit card (sample 0000) in 5 to 7 business days.
    answer: 订单 S1002 已取消，42.00 将退回您的信用卡。
    expect:
      answer_has:
        - 取消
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
      order_id: S1002
    result: |-
      Order S1002, pending, total 42.00:
      - Electric kettle 电热水壶 (capacity: 1 L), 35.90, item_id KETTLE-1L, product_id KETTLE
      - Cup 杯子 (color: white 白色), 6.10, item_id CUP-WHITE, product_id CUP
      Address: 1 Sample Street, Sample City, 00000, Sample Country
      Payments: paid 42.00, card
