import shutil
from pathlib import Path

import pytest

from tests import manual
from tests.needs import backend_or_skip

pytestmark = pytest.mark.slow

RELEASE = Path(__file__).parent / "format-1"


@pytest.mark.parametrize("page", sorted((RELEASE / "manual").iterdir()), ids=lambda page: page.stem)
def test_the_released_manual_still_runs(page, cli, write, model, tmp_path):
    if page.stem in manual.NEED_A_SANDBOX:
        backend_or_skip("auto")
    shutil.copytree(model, tmp_path / manual.DEFAULT_MODEL)
    assert manual.parse_page(page) if page.stem in manual.NOT_RUN else manual.run_page(page, cli, write)


def test_the_released_example_plugin_passes_the_audit(cli):
    result = cli("audit", "--plugin", RELEASE / "project" / "iso_date.py", "--environment", "dates", "--tasks", 20)
    assert result.status == 0, result.out
