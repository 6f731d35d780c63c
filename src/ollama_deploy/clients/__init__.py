"""From what hosts serve now to the settings that their clients need."""
