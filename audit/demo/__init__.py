"""What the demo runs on: its split of the data, its decoder and its templates."""
