"""From a frame to an estimate."""
