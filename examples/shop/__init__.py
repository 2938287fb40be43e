"""A customer-service agent for a shop: `treadle chat examples.shop:agent`."""

from examples.shop.assistant import build_agent

agent = build_agent(sample=True)

__all__ = ["agent", "build_agent"]
