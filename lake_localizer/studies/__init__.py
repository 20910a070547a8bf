"""The tables and figures of the two papers, from a user's own surveys."""
