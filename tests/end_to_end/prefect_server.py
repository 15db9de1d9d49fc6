"""A real Prefect server for tests, on the loopback address, without its background services.

`prefect server start` would spend CPU time on polling, and could not end with its parent.
"""

import os
import socket
import sys
import threading
from contextlib import contextmanager
from pathlib import Path

from bandgate_tasks import children


@contextmanager
def serving(folder):
    """The URL of a server that keeps its database in `folder`, as Prefect's setting too."""
    import httpx
    from prefect import settings
    from prefect.events.worker import EventsWorker

    root = str(Path(__file__).parents[2])
    server = children.start(__name__, str(folder), env={"PYTHONPATH": root})
    try:
        url = f"http://127.0.0.1:{int(server.stdout.readline())}/api"
        httpx.get(f"{url}/health", timeout=300).raise_for_status()  # which waits for migrations
        ours = {settings.PREFECT_API_URL: url, settings.PREFECT_LOGGING_TO_API_ENABLED: False}
        with settings.temporary_settings(ours):
            yield url
            EventsWorker.drain_all()  # or at exit it would wait for a server that has gone
    finally:
        children.stop(server)


def _serve(folder):
    from_parent, to_parent = children.pipes_to_parent()
    threading.Thread(
        target=lambda: (os.read(from_parent.fileno(), 1), children.leave()), daemon=True
    ).start()
    os.environ |= {"PREFECT_HOME": folder, "PREFECT_SERVER_REGISTER_BLOCKS_ON_START": "false"}
    os.chdir(folder)

    import uvicorn
    from prefect.server.api.server import create_app

    app = create_app(ephemeral=True, webserver_only=True, final=True)
    listener = socket.create_server(("127.0.0.1", 0))
    # asyncio sets this only on sockets of its own. Without it, every answer waits 40 ms.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    os.write(to_parent.fileno(), b"%d\n" % listener.getsockname()[1])
    uvicorn.Server(uvicorn.Config(app, log_level="error")).run([listener])


if __name__ == "__main__":
    _serve(sys.argv[1])
