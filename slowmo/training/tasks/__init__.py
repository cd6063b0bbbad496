"""A network with its data and loss, ready for the trainer."""
