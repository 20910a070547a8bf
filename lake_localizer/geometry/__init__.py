"""The camera model, for all code that projects a point."""
