import re
import subprocess
import sys
from pathlib import Path

import pytest

PAGE = (Path(__file__).parents[3] / "docs/python.md").read_text()
EXAMPLES = {
    f"line-{PAGE.count(chr(10), 0, found.start()) + 1}": found[1]
    for found in re.finditer(r"^```python\n(.*?)^```$", PAGE, re.MULTILINE | re.DOTALL)
}
assert EXAMPLES


@pytest.mark.parametrize("place", EXAMPLES)
def test_an_example_runs_without_a_word(place):
    arguments = [sys.executable, "-W", "error", "-c", EXAMPLES[place]]
    result = subprocess.run(arguments, capture_output=True, text=True, timeout=100)
    assert (result.returncode, result.stderr) == (0, "")
