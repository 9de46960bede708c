"""Django's settings for one run of its suite. test_django_suite.py says by the environment where the server is."""

import os

DATABASES = {
    alias: {
        "ENGINE": "django.db.backends.postgresql",
        "NAME": f"{os.environ['SUITE_DATABASE']}_{alias}",
        "HOST": os.environ["SUITE_SOCKET"],
        "USER": "postgres",
    }
    for alias in ("default", "other")
}
TEST_RUNNER = "suite_runner.Runner"
SECRET_KEY = "only for tests"
PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
USE_TZ = False  # The suite takes it for granted.
