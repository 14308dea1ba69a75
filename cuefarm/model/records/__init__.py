"""What the farm tells about itself. The fields are also the keys of the CLI's --json.

What is not known is None, never 0.
"""
