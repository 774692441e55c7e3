"""Work on the whole database, as the other features have left it."""

from benchmarks.interfaces import meters
from benchmarks.interfaces.features import Calls, feature
from benchmarks.interfaces.site import Site


@feature("Metrics for Prometheus", needs=1, runs=7)
def metrics(site: Site) -> Calls:
    return Calls(site.live_size, True, rest=lambda: "elman_jobs" in site.server.api.get("/metrics").text)


@feature("Back up", needs=10)
def backup(site: Site) -> Calls:
    file = site.file()
    return Calls(site.live_size, True, command=lambda: site.run("backup", file) and file.exists())


@feature("Restore", needs=10)
def restore(site: Site) -> Calls:
    size, file, url = site.live_size, site.file(), site.new_database()
    site.run("backup", file)
    return Calls(size, True, command=lambda: b"Restored" in site.run("restore", file, ELMAN_DATABASE_URL=url))


@feature("Erase a meter everywhere", needs=1, runs=1)
def erase(site: Site) -> Calls:
    site.next_steps = site.next_steps[:-1]
    name = meters.name(len(site.next_steps))
    return Calls(
        site.fleet_size,
        True,
        rest=lambda: name in site.rest("DELETE", f"series/{name}")["sessions"],
        client=lambda: name in site.client.datasets.erase_series(name).sessions,
        command=lambda: name in site.command("datasets", "erase-series", name, "--yes")["sessions"],
    )
