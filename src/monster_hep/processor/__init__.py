"""The coffea processor, its output, and the schema that reopens it."""
