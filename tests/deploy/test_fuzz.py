import json
import subprocess
import sys
from pathlib import Path


def test_spoiled_files_and_messages_are_refused_or_work(capped):
    command = [*capped, sys.executable, "-P", Path(__file__).with_name("fuzz.py"), "250"]
    result = json.loads(subprocess.check_output(command))
    assert result["faults"] == {}
    assert result["slowest"][0] < 2  # seconds of CPU, which a busy machine does not add to
    assert len(result["outcomes"]) == 14  # Each of seven formats is both taken and refused.
