"""`suggest`: chooses a method for each column, and formats the result as a config."""
