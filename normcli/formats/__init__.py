"""Table formats: a reader and a writer for each. No format knows a method."""
