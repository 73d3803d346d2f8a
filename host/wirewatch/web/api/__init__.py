"""The REST API. Each route's docstring is its entry in the reference."""
