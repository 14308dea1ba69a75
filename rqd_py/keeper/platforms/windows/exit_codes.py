"""Fits Windows' exit codes into the farm's signed ones, and names those that mean a crash."""

_CODES = 1 << 32
_BYTE = 256
_ERROR_STATUS = 0xC000
"""The upper half of most codes with which Windows itself ends a process."""
_NAMES = {
    0x80000003: "a breakpoint, as from a failed assertion",
    0xC0000005: "an access violation",
    0xC0000006: "a page of its program or data could not be read, as when a share is lost",
    0xC0000008: "an invalid handle",
    0xC0000017: "out of memory",
    0xC000001D: "an illegal instruction, which this CPU may lack",
    0xC0000022: "access was denied",
    0xC000007B: "a program or DLL is damaged, or is for another architecture",
    0xC000008E: "a division by zero",
    0xC0000094: "a division by zero",
    0xC0000096: "a privileged instruction",
    0xC00000FD: "a stack overflow",
    0xC000012D: "out of memory, with the page file full",
    0xC0000135: "a DLL was not found",
    0xC0000139: "a DLL lacks a function, so it may be the wrong version",
    0xC000013A: "Ctrl-C or Ctrl-Break",
    0xC0000142: "a DLL failed to start",
    0xC0000374: "a corrupt heap",
    0xC0000409: "an abort, or a buffer overrun",
    0xC0000417: "an invalid argument to the C library",
    0xE0434352: "an unhandled .NET exception",
    0xE06D7363: "an unhandled C++ exception",
}


def signed(code: int) -> int:
    """Returns a code as %ERRORLEVEL% shows it.

    But exit(-1) gives 255, as it does on Linux, since small negative codes stand for signals.
    """
    code -= _CODES if code >= _CODES // 2 else 0
    return code + _BYTE if -_BYTE < code < 0 else code


def is_crash(exit_code: int) -> bool:
    return exit_code % _CODES in _NAMES or exit_code % _CODES >> 16 == _ERROR_STATUS


def exit_words(exit_code: int) -> str:
    if not is_crash(exit_code):
        return f"exited with code {exit_code}"
    name = _NAMES.get(status := exit_code % _CODES)
    return f"ended with 0x{status:08X}" + (f" ({name})" if name else "")
