"""Files in and out: layouts, readers and writers."""
