"""What the demo, the benchmark and the tests share."""
