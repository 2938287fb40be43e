"""How many users one process carries, beside Aegra and at scale."""
