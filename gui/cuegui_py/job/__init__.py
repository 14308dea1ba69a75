"""The views of the job that is open."""
