"""The lake-localizer command."""
