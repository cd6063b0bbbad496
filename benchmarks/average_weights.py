"""Write the mean of several model files that share a start to standard output."""

import sys

from slowmo.model import checkpoint

if __name__ == "__main__":
    networks = [checkpoint.load(path) for path in sys.argv[1:]]
    for weights in zip(*(network.parameters() for network in networks), strict=True):
        weights[0].data = sum(weights) / len(weights)
    sys.stdout.buffer.write(checkpoint.to_bytes(networks[0]))
