"""One module for each command. Each parses its arguments before it imports anything slow."""
