"""`play`: interpolating in real time, into a player."""
