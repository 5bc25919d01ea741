"""How the report words a certificate's validity."""

import datetime

import pytest
from ansible_collections.gatehouse.core.plugins.plugin_utils._connection.certificates import validity
from ansible_collections.gatehouse.core.plugins.plugin_utils._ssh.certificate import FOREVER, Certificate

PAST = int(datetime.datetime(2020, 1, 2).timestamp())


@pytest.mark.parametrize(
    ("start", "end", "words"),
    [
        (0, FOREVER, "forever"),
        (PAST, FOREVER, "after 2020-01-02T00:00:00"),
        (0, PAST, "before 2020-01-02T00:00:00 (expired)"),
        (PAST, FOREVER - 1, "from 2020-01-02T00:00:00 to 9999-12-"),
    ],
)
def test_a_certificate_may_lack_either_limit(start, end, words):
    assert validity(Certificate(1, False, [], start, end, {}, {}, "")).startswith(words)
