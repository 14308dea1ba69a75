"""What a wrangler can do, and the menus, keys and buttons that do it."""
