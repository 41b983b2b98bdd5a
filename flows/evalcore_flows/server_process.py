"""A Prefect server on loopback that ends when its standard input closes, so that it never outlives its parent."""

import os
import sys
import threading

import uvicorn
from prefect.server.api.server import create_app


def main(port: int, temporary: bool) -> None:
    app = create_app(ephemeral=temporary, final=True)
    server = uvicorn.Server(uvicorn.Config(app, "127.0.0.1", port, log_level="error", timeout_graceful_shutdown=3))

    def stop_with_parent() -> None:
        os.read(sys.stdin.fileno(), 1)  # the parent writes nothing, so this returns when it is gone
        server.should_exit = True

    threading.Thread(target=stop_with_parent, daemon=True).start()
    server.run()


if __name__ == "__main__":
    main(int(sys.argv[1]), sys.argv[2] == "True")
