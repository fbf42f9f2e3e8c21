"""Files in and out: layouts, the default selection, readers and writers."""
