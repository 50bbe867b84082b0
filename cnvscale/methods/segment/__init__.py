"""The large scale: stretches of one level, and their classes."""
