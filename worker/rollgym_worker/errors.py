class UsageError(Exception):
    """The caller asked for something wrong. The message says how to mend it, and the worker goes on."""


class FatalError(Exception):
    """The request cannot be served on this machine or with these weights. The message needs no traceback."""


def is_out_of_memory(error: BaseException) -> bool:
    """CUDA has an exception type for it; MPS, oneDNN and the CPU allocator only have their wording."""
    signs = ("out of memory", "can't allocate memory", "not enough memory", "bad_alloc", "could not create a primitive")
    return isinstance(error, MemoryError) or (isinstance(error, RuntimeError) and any(s in str(error) for s in signs))
