from hypothesis import HealthCheck, settings

# Seeded, so that a run is repeatable. No deadline, since a first example may compile a kernel.
settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    report_multiple_bugs=False,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")
