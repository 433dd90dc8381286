"""Converts termination signals to an exception, so that every `finally` block cleans up."""

import contextlib
import signal
import threading
from collections.abc import Iterator
from types import FrameType

STOP_SIGNALS = [
    getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)
]
_deferred_signals: list[int] | None = None


class SignalInterrupt(BaseException):
    def __init__(self, signal_number: int) -> None:
        self.status = 128 + signal_number


def _handle_signal(signal_number: int, _frame: FrameType | None) -> None:
    if _deferred_signals is None:
        raise SignalInterrupt(signal_number)
    _deferred_signals.append(signal_number)


def raise_on_signals() -> None:
    """Make STOP_SIGNALS raise `SignalInterrupt`. SIGTERM and SIGHUP stay ignored if they are."""
    for signal_number in STOP_SIGNALS:
        is_ignored = signal.getsignal(signal_number) == signal.SIG_IGN  # as under nohup
        if signal_number == signal.SIGINT or not is_ignored:
            signal.signal(signal_number, _handle_signal)


@contextlib.contextmanager
def defer_signals() -> Iterator[None]:
    """Delay `SignalInterrupt` until the `with` block ends. Only the main thread is affected."""
    global _deferred_signals
    if threading.current_thread() is not threading.main_thread() or _deferred_signals is not None:
        yield
        return
    received = _deferred_signals = list[int]()
    try:
        yield
    finally:
        _deferred_signals = None
    if received:
        raise SignalInterrupt(received[0])
