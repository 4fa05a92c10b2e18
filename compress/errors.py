"""The failures users see. Each carries the exit status that the command line gives it."""


class CompressError(Exception):
    exit_status = 3


class TargetMissed(CompressError):
    """A target or gate was missed."""

    exit_status = 1


class InputError(CompressError):
    """A file, folder or option cannot be used. The message names it and the cause."""

    exit_status = 2


class ToolError(CompressError):
    """A device, converter or runtime failed."""

    exit_status = 3
