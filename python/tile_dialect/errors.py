"""One exception for each status of the C API."""


class Error(Exception):
    pass


class ArgumentError(Error, ValueError):
    """Nothing has run."""


class CompileError(Error):
    """The message has all diagnostics."""


class ModuleError(Error):
    """The module is damaged, too new, or for another processor."""


class ProgramError(Error):
    """The program has ended with an error, such as a failed assertion."""


class OutOfMemoryError(Error, MemoryError):
    pass


class FileError(Error, OSError):
    pass


class DeviceError(Error):
    """There is no such GPU, or its driver has failed."""
