"""What a model is: its signature, its settings and its file. Nothing here needs torch."""
