"""Networks, warping, paths and checkpoints: tensors in, tensors out."""
