"""Places whole applications, all or nothing: a pure function of a cluster and its measurements."""
