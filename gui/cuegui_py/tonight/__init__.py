"""The page that opens first: what needs a wrangler, and what to do about it."""
