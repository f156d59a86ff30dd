"""Reading tables, and saving results."""
