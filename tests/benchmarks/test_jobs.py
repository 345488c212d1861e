"""What the benchmarks of whole jobs rest on: whose time counts, and that the work is the same."""

import tomllib

import pytest
from benchmark_scripts import script

from neurojam.audit import check_study, read_study

BUSY = "import time\nwhile time.process_time() < 0.3: pass"


@pytest.mark.only_on("linux", "darwin", why="Windows does not add up the time of children")
def test_the_time_of_a_commands_children_counts_and_waiting_does_not():
    program = f"import subprocess, sys, time; subprocess.run([sys.executable, '-c', {BUSY!r}])"
    assert 0.28 < script("release").python("-c", f"{program}; time.sleep(1)").seconds < 1


def test_a_command_that_fails_is_not_timed():
    with pytest.raises(RuntimeError, match="no recording at"):
        script("release").neurojam("inspect", "absent.edf")


def test_a_released_study_keeps_its_methods_and_gets_no_breaking_point():
    study = 'decoders = ["deep"]\n[[attacks]]\nxi = 0.1\n[[attacks]]\nxi = 0.2\nmethod = "pgd"\n'
    assert tomllib.loads(script("job_inputs").same_work_today(study)) == {
        "breaking_point": False,
        "decoders": ["deep"],
        "attacks": [{"method": "tlm", "xi": 0.1}, {"method": "pgd", "xi": 0.2}],
    }


def test_the_gpus_study_has_every_trial_in_every_fold(tmp_path):
    (path := tmp_path / "study.toml").write_text(script("gpu").study_text(1, 4, 5, None))
    found = check_study(read_study(path))
    assert found["decoders_to_train"] == 3 * 5
    assert sum(split["n_test"] for split in found["splits"]) == 576


@pytest.mark.parametrize(
    ("body", "may_skip", "passes"),
    [("pass", False, True), ("pytest.skip()", False, False), ("assert 0", True, False)],
)
def test_a_skipped_cuda_test_fails_the_run(tmp_path, body, may_skip, passes):
    (path := tmp_path / "test_one.py").write_text(f"import pytest\ndef test_one(): {body}\n")
    assert script("gpu").tests_pass(tmp_path, [str(path)], may_skip=may_skip) == passes
