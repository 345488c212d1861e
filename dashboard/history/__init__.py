"""Every run's swaps, decisions and alarms, in one SQLite file."""
