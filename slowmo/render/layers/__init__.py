"""What is taken out of the frames before they are warped, and put back on top."""
