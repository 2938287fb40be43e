"""Many users on two servers, while everything around them fails. docs/fault-run.md describes the method."""
