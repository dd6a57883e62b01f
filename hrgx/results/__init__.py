"""The stored format of a result, its summary and its exports."""
