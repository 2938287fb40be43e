"""The people and services that reach a thread from outside: supervisors, staff, and the receiver of webhooks."""
