"""Hide pandas. It is installed for Interloper; a dlt user need not have it, nor wait for its import."""

import sys


class PandasHider:
    @staticmethod
    def find_spec(name, path=None, target=None):
        if name == "pandas":
            raise ModuleNotFoundError("No module named 'pandas'", name=name)


sys.meta_path.insert(0, PandasHider)
