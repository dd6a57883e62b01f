"""The `Model` and `Observable` protocols, and their implementations for user functions."""
