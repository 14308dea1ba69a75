"""The process that starts frames and reaps them, and outlives the agent.

It is small, and on Linux it has one thread, so that forking from it is quick and safe.
"""
