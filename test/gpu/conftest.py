"""Runs programs on the real GPU. Without one, these tests fail."""

import pytest
from harness import BUILD, LIBRARY, ROOT, Run, clean_environment, execute, setting_variables

ZOO = BUILD / "test/gpu/zoo"
CASES = BUILD / "test/gpu/cases"
TRAIN_STEP = ROOT / "test/gpu/train_step.py"


@pytest.fixture
def profile(tmp_path):
    """Runs a command with only CUDA's variable set, as the README's second form does."""

    def run(*command, status=0, env=None, **settings):
        variables = {"CUDA_INJECTION64_PATH": LIBRARY} | setting_variables(settings) | (env or {})
        return Run(tmp_path, execute(command, tmp_path, clean_environment() | variables, status))

    return run
