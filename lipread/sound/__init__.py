"""Sound: reading it, adding noise to it, and RASTA-PLP."""
