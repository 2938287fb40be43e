"""What a member of staff can see and do in other users' threads."""
