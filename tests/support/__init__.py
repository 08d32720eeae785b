"""What the tests run against: scratch projects, and servers that listen on loopback only."""

from .project import Result, ScratchProject
from .replies import DROP, Reply, drip, in_turn
from .server import Request, Server

__all__ = ["DROP", "Reply", "Request", "Result", "ScratchProject", "Server", "drip", "in_turn"]
