"""What a speller writes live: its characters, and their measures."""
