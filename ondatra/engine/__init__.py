"""Models -> jobs -> results: planning, scheduling, the workers, and what they share.

A job is one model for one span of slices, and has a thread while it runs. It hands tasks to
worker processes, collects their rows in a spool and commits them. All that must hold across
workers (permits, tokens, secrets, the database) lives here, in the coordinator.
"""
