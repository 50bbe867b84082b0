"""The small scale: candidates from junction reads and depth, judged against the segment around them."""
