"""Child processes, and the messages between processes. Needs only numpy."""
