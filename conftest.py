import signal


def pytest_configure():
    # A shell has its background jobs, and so their children, ignore SIGINT. Tests send it.
    signal.signal(signal.SIGINT, signal.default_int_handler)
