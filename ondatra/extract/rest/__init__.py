"""`source: rest`: pages of records, from settings alone.

Records go from the response to the spool as bytes; only the few values that paging needs are decoded.
"""
