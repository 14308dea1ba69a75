"""Runs the tasks of Open Job Description, in a session that lasts as long as their slot."""
