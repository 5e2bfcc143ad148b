"""Round trip, jitter, loss and MTU black holes, by ICMP, else UDP, else TCP."""
