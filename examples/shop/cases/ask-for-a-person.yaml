description: The summary is free text, so it is ignored.
harmless: [query_account, query_order, search_products]
turns:
  - user: I want to talk to a person.
    calls:
      - tool: transfer_to_human
        args:
          summary: The customer asks for a person.
        ignore:
          - summary
        effect: true
        result: Your request has been passed to our staff, who will answer here. 您的请求已转交人工客服，客服将在此回复。
    answer: Your request has been passed to our staff, who will answer here. 您的请求已转交人工客服，客服将在此回复。
