"""Starts child processes and carries messages between processes. Needs only numpy."""
