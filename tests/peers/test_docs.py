import pytest

from pages import pages, run_page


@pytest.mark.parametrize("page", pages(with_peers=True))
def test_the_python_blocks_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run_page(page)
