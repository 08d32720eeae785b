"""The Starlark sandbox.

Values cross between Python and the interpreter slowly, one scalar at a time, but a string
crosses at once. So `prelude.star` builds what scripts see, and data crosses as JSON text.
The interpreter never frees memory inside a call, so each page gets a fresh heap.
"""
