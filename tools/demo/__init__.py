"""A first run that needs nothing but the network."""
