"""What any part may need of the process: threads, memory, files, options and progress."""
