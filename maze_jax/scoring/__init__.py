"""What both products' scores share: intervals, overlap, checking files, the fixed suite."""
