"""What happens in a thread while its owner is away: a second person's decision, and the work that follows from it."""
