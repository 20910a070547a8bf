"""From surveys to one map: each is reconstructed on its own, and all meet in one graph."""
