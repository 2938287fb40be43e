"""What the audit has in place of a call's words, once their retention period has ended.

It is stored, and not added when it is read, so that every reader says so: a CSV, a webhook, SQL or an older release.
"""

REMOVED_ARGS = {"(removed)": "The arguments were removed when their retention period ended."}
"""It stands for the arguments. The web pages know it by its exact words, in `widgets/fields.js`."""

REMOVED_TEXT = "(removed)"
"""It stands for a preview, a reason or a note."""
