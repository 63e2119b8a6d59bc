import pytest

from public_surface import lines_of, listed

pytest.importorskip("hedgerow_mpi")


def test_the_public_names_and_signatures_are_those_listed():
    assert lines_of("hedgerow_mpi") == listed("hedgerow_mpi")
