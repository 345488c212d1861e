"""Studies to start from. `neurojam example` lists them, and writes one out."""
