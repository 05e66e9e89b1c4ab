import pytest

from lab.conformance.providers import as_parameters, open_cloud


def pytest_generate_tests(metafunc):
    """Runs each scenario on every provider that gives no reason against it."""
    rows = metafunc.module.ROWS
    for fixtures, _ in rows.values():
        for scenario, reason in (
            fixtures.unmet.items() if getattr(metafunc.module, "CHECKS_UNMET", True) else ()
        ):
            assert reason and hasattr(metafunc.module, f"test_{scenario}"), f"no scenario {scenario}"
    scenario = metafunc.function.__name__.removeprefix("test_")
    able = [name for name, (fixtures, _) in rows.items() if scenario not in fixtures.unmet]
    marked = as_parameters(able)
    metafunc.parametrize("cloud", marked, indirect=True)


@pytest.fixture
def cloud(request, kube):
    with open_cloud(request.param, kube, request.getfixturevalue) as cloud:
        yield cloud
