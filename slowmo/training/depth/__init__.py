"""Learning depth from one clip, as in DF-Net."""
