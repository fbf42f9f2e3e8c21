"""What cannot fit is refused at once, and what can takes bounded memory."""

import subprocess
import sys

import numpy as np
import pytest
from plain_events import plain

import monster_hep as mh

INTERVALS = """
import resource, monster_hep as mh, numpy as np
events = mh.select_objects(mh.sample_events()).arguments()
peaks = []
for count in (200, 4000):
    some = {name: x[np.arange(count) % 2000] for name, x in events.items() if x is not None}
    posterior = mh.NeutrinoReconstructor().posterior(**some)
    posterior.interval("pz"), posterior.marginal("pz", [0, 50])
    peaks.append(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
print((peaks[1] - peaks[0]) / 1024)
"""


def test_results_that_cannot_fit(reco):
    posterior = reco.posterior(**plain())
    with pytest.raises(mh.InputError, match="take the events in parts"):
        posterior.sample(500_000)
    with pytest.raises(mh.InputError, match="take the events in parts"):
        posterior.marginal("pz", np.zeros(500_000))


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak memory in Linux's units")
def test_quantities_from_draws_take_bounded_memory():
    growth = subprocess.run([sys.executable, "-c", INTERVALS], check=True, capture_output=True)
    assert float(growth.stdout) < 40  # MB; the draws of all the events would take 190
