"""Opening a file, a folder or an object as a table."""
