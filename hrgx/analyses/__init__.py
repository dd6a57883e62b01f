"""One module per public function that analyses a result."""
