"""From awkward arrays to flat, clean, padded events, and from flat results back."""
