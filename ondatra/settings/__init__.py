"""What users may write in model files and ondatra.yaml, as types.

Each type checks its own rules when it is made. `${VAR}` is still unexpanded at that point.
The text under a field is its description in the JSON Schema; as `Meta` it would slow every start.
"""
