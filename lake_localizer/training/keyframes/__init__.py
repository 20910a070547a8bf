"""Build the map of the `keyframes` method."""
