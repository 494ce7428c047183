"""Networks, their training recipes and their shipped weights."""
