"""The page for browsers. Its routes, under /page, are its own and no part of the API."""
