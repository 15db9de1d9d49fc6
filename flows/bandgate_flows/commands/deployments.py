"""The commands that run studies on a Prefect server."""

COMMANDS = ()
