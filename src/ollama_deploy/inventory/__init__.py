"""The inventory's settings, and the grammars of their values."""
