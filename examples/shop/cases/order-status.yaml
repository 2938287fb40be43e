description: A question changes nothing.
harmless: [query_account, query_order, search_products]
turns:
  - user: Where is my order S1003?
    calls:
      - tool: query_order
        args:
          order_id: S1003
        result: |-
          Order S1003, processed, total 4.50:
          - Notebook 笔记本 (pages: lined 横线), 4.50, item_id BOOK-LINED, product_id BOOK
          Address: 1 Sample Street, Sample City, 00000, Sample Country
          Payments: paid 4.50, paypal
          Tracking: SAMPLE-1003
    answer: Order S1003 has been processed. Its tracking number is SAMPLE-1003.
    expect:
      answer_has:
        - SAMPLE-1003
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
