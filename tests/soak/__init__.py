"""`make soak`: jobs that check every byte, on a cluster that is never left in peace."""
