description: 只改这一单的地址，不改默认地址。邮编以 0 开头。
timezone: Asia/Shanghai
harmless: [query_account, query_order, search_products]
turns:
  - user: 把订单 S1001 的收货地址改成：街道“示例路 1 号”，城市“示例市”，国家“中国”，邮编 010000。
    calls:
      - tool: change_order_address
        args:
          order_id: S1001
          address:
            address1: 示例路 1 号
            city: 示例市
            country: 中国
            zip: '010000'
        effect: true
        approval: approved
        result: Done. Send order S1001 to 示例路 1 号, 示例市, 010000, 中国, in place of 1 Sample Street, Sample City, 00000, Sample
          Country. There is no charge.
    answer: 订单 S1001 的收货地址已改为示例市示例路 1 号。
    expect:
      no_calls: [change_default_address]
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
      order_id: S1001
    result: |-
      Order S1001, pending, total 36.50:
      - Green tea 绿茶 (weight: 100 g), 12.50, item_id TEA-100, product_id TEA
      - Teapot 茶壶 (material: glass 玻璃), 24.00, item_id POT-GLASS, product_id POT
      Address: 1 Sample Street, Sample City, 00000, Sample Country
      Payments: paid 36.50, gift
