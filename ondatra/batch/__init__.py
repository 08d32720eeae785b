"""What passes from extraction to the warehouse: rows as JSON lines, and their exact shape.

DuckDB's own inference and casts lose values silently, so types are decided here, from every
row. DuckDB reads a file only with types that each of its values is known to fit.
"""
