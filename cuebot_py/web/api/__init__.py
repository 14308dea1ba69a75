"""The routes under /api/v1. Each decodes, calls the `Service` and encodes."""
