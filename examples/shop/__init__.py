"""A customer-service agent for a shop: `treadle chat examples.shop:agent`."""

from examples.shop.assistant import build_agent
from examples.shop.refund_limit import read_refund_limit

agent = build_agent(sample=True, refund_limit=read_refund_limit())

__all__ = ["agent", "build_agent"]
