"""From files, frames and the event store to a data set, and from tables back to files."""
