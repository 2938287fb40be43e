"""Webhooks: the operator's events, and the SDK's `webhook=` on a run."""
