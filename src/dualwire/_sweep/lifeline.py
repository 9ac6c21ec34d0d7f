"""Ties a local worker to its sweep. This imports little, so that it takes effect as the worker starts."""

import os
import signal
import threading
import time


def attach(parent: int) -> None:
    """Leave Ctrl-C to the sweep, which stops its workers, and exit if it is killed before it can."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    # On Windows the parent may be a launcher, and a process is not told when it is orphaned.
    if os.name == "posix":
        threading.Thread(target=_exit_with, args=(parent,), daemon=True).start()


def _exit_with(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(1)
    os._exit(1)
