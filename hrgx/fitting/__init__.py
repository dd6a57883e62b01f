"""`calibrate` and `fit`."""
