"""The loop of writing a model: start a project, add a file, check it, preview it, test it.

Nothing here changes a table or a cursor of the project's database.
"""
