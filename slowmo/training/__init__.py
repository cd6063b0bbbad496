"""Learning: footage, generated scenes, losses, and one loop for `train` and `adapt`."""
