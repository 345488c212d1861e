"""The exit statuses, beside 0 for success and 1 for a failed gate or check."""

import sys

BAD_INPUT = 2
INVALID = 3
OUR_FAULT = 4
SIGNALLED = 128  # plus the signal's number
BROKEN_PIPE = SIGNALLED + 13


def report_fault(trace: str) -> int:
    plea = "This is a fault in neurojam. Please report it with the lines above."
    print(trace + plea, file=sys.stderr)
    return OUR_FAULT
