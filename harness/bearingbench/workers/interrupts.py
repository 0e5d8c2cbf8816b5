"""Reliable handling of Ctrl-C while workers are running."""

import signal
import threading
from types import FrameType


class InterruptLatch:
    """Records SIGINT, so that a `KeyboardInterrupt` that was discarded can be raised again.

    Python discards an exception that is raised inside a finalizer or a weak reference callback.
    Every import runs such a callback, and the parent imports modules while its workers run.
    """

    def __init__(self) -> None:
        self._is_interrupted = False
        self._is_installed = False

    def install_handler(self) -> None:
        """Replace Python's default SIGINT handler. Any other handler is left in place."""
        is_main_thread = threading.current_thread() is threading.main_thread()
        if is_main_thread and signal.getsignal(signal.SIGINT) is signal.default_int_handler:
            self._is_installed = True
            signal.signal(signal.SIGINT, self._handle_signal)

    def restore_handler(self) -> None:
        """Restore the default handler."""
        if self._is_installed:
            signal.signal(signal.SIGINT, signal.default_int_handler)
            self._is_installed = False

    def raise_if_interrupted(self) -> None:
        """Raise `KeyboardInterrupt` if SIGINT has arrived since `install_handler`."""
        if self._is_interrupted:
            raise KeyboardInterrupt

    def _handle_signal(self, signal_number: int, frame: FrameType | None) -> None:
        self._is_interrupted = True
        raise KeyboardInterrupt
