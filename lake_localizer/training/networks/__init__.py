"""The networks of the two papers, and the one loop that trains them."""
