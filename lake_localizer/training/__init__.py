"""From surveys to a model folder."""
