"""Recorded surveys and sensor messages, turned into frames and back."""
