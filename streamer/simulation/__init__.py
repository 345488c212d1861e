"""A simulated subject, for trying the bench with no download. It proves nothing about people."""
