"""What users may write in model files and ondatra.yaml, as types.

Each type checks its own rules when it is made. `${VAR}` is still unexpanded at that point.
"""
