"""Types and conventions that every layer shares."""
