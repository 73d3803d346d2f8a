import pytest

from wirewatch.tools import find_tool


@pytest.fixture(scope="session")
def iverilog():
    return find_tool("iverilog")
