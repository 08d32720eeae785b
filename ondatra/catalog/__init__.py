"""Files -> Model values, and the graph between them.

Nothing here makes a request or opens the project's database. A mistake in one model is kept
on that model, so that every problem can be shown at once and the other models still run.
"""
