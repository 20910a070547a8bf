"""One place through the seasons, and what has changed on the shore."""
