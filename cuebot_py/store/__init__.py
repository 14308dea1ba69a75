"""PostgreSQL: the tables, what is saved in them, and how it is read back."""
