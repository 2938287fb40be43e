"""Work that outlasts a turn: bookings at a provider, their undoing, and schedules."""
