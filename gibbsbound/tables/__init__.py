"""Reading files, and turning users' columns and labels into numbers."""
