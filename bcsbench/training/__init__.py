"""The trainer behind `bcsbench train`."""
