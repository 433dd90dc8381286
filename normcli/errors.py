"""The exceptions that normcli raises."""


class NormcliError(Exception):
    """Base class. The message gives the location, the cause and the remedy."""


class DataError(NormcliError, ValueError):
    """A table cannot be read, fitted or transformed."""


class ParamsError(DataError):
    """A params file is corrupt or comes from a newer release."""


class UsageError(NormcliError, ValueError):
    """The options contradict each other or name something that does not exist."""
