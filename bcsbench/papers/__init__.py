"""The papers' experiments, run by the ordinary runner and set beside what was published."""
