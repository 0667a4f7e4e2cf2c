import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded",
    database=None,
    deadline=None,
    derandomize=True,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")
pytest.register_assert_rewrite("support")
