"""Models of what comes next, which read the order of events."""
