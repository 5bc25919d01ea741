import re
import subprocess
import sys

from tests.rig import cores
from tests.rig.downloads import CHECKOUT


def test_the_demo_serves_the_honest_nodes_refuses_the_impostor_and_withdraws_the_plain_host():
    done = subprocess.run([sys.executable, "-m", "demo"], cwd=CHECKOUT, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stdout + done.stderr
    summary = done.stdout.partition("What happened")[2]
    served = re.findall(r"ok +(web\d) .* proved to be i-\w+, and got the secret", summary)
    assert served == ["web1", "web2", "web3", "web5"]
    assert re.findall(r"(web\d) .* booted late", summary) == ["web5"]
    assert re.search(r"ok +web4 .* was refused \(host_mismatch\), and got nothing", summary)
    assert re.search(r"ok +rack1 .* showed its given host key, and got the secret", summary)
    assert re.search(r"ok +rack1 +was withdrawn, and knew secret/app", summary)
    assert re.search(r"ok +secret/app .* rack1 was refused \(withdrawn\)", summary)
    assert cores.warnings_in(done.stdout) == []
