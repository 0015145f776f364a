"""Particle filters, and what is inferred from their particles."""
