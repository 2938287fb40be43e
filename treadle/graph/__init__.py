"""The chat agent: the model node, the ToolNode, budgets and history."""
