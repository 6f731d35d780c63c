"""Presenting: plans and estimates as text. Only `terminal` imports rich."""
