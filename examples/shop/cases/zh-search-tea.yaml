description: 查询商品，不改动任何订单。
timezone: Asia/Shanghai
harmless: [query_account, query_order, search_products]
turns:
  - user: 有乌龙茶吗？多少钱？
    calls:
      - tool: search_products
        args:
          keyword: 乌龙茶
        ignore:
          - keyword
          - category
        result: |-
          2 found, page 1 of 1:
          - Oolong tea 乌龙茶 (weight: 100 g, roast: light 清香), 16.80, item_id OOLONG-100, product_id OOLONG
          - Oolong tea 乌龙茶 (weight: 100 g, roast: dark 浓香), 18.20, item_id OOLONG-DARK, product_id OOLONG
    answer: 有两种 100 g 的乌龙茶：清香型 16.80，浓香型 18.20。
    expect:
      answer_has:
        - '16.80'
        - '18.20'
