"""File readers: one module per format, and the table parser that they share."""
