"""Reading: turn a model name or file into a description, without fetching its weights."""
