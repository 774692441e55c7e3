"""kill -9 at random moments under load. ELMAN_TEST_KILLS sets how many times."""

import os
import random
import time
from concurrent.futures import ThreadPoolExecutor

import httpx
import pandas as pd
import pytest

from tests.support.calls import ok
from tests.support.processes import Server, wait_for
from tests.support.streaming import assert_same_forecast, forecast, observe, send

KILLS = int(os.environ.get("ELMAN_TEST_KILLS", "3"))


class Device:
    """Sends a few readings at a time, and sends them again until they are acknowledged."""

    def __init__(self, session, first_ds, seed):
        self.session, self.first_ds, self.seed, self.acknowledged = session, pd.Timestamp(first_ds), seed, 0

    def rows(self, start, stop):
        times = (self.first_ds + pd.Timedelta(hours=i) for i in range(start, stop))
        return [{"ds": ds.isoformat(), "y": 15.0 + (i * self.seed) % 11} for i, ds in enumerate(times, start)]

    def send_until_cut_off(self, api):
        while True:
            rows = self.rows(self.acknowledged, self.acknowledged + 1 + self.seed % 3)
            try:
                reply = send(api, self.session, rows)
            except httpx.TransportError:
                return
            assert ok(reply)["accepted"] + reply.json()["duplicates"] == len(rows)
            self.acknowledged += len(rows)


@pytest.mark.timeout(120 + 20 * KILLS)
def test_no_acknowledged_reading_is_lost_or_applied_twice(server, fleet, new_session):
    devices = [Device(new_session(), fleet.later[0]["ds"], seed) for seed in range(1, 13)]
    chance = random.Random(0)
    with ThreadPoolExecutor(len(devices)) as pool, Server(server.database_url, workers=0) as victim:
        for _ in range(KILLS):
            before = sum(device.acknowledged for device in devices)
            sending = [pool.submit(device.send_until_cut_off, victim.api) for device in devices]
            wait_for(lambda: sum(device.acknowledged for device in devices) > before + 50)  # noqa: B023
            time.sleep(chance.uniform(0, 0.2))
            victim.kill()
            for device, sent in zip(devices, sending, strict=True):
                sent.result()
                # The request in flight is either all there or not at all.
                unacknowledged = ok(server.api.get(device.session))["logged"] - device.acknowledged
                assert unacknowledged in (0, 1 + device.seed % 3)
            victim.start()
        for device in devices:
            rows = device.rows(0, device.acknowledged + 3)
            observe(victim.api, device.session, rows[-3:])
            assert ok(victim.api.get(device.session))["logged"] == len(rows)
            clean = observe(victim.api, new_session(), rows)
            assert_same_forecast(forecast(victim.api, device.session), clean)
