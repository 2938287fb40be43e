"""The tool framework: `@tool` and its policy, argument validation, and the guard that enforces the policy."""
