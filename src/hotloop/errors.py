"""The error that users see as one message, without a traceback."""


class HotloopError(Exception):
    """Bad input or a missing tool. The message names the file, the cause and the remedy."""
