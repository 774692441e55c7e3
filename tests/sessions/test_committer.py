import asyncio
from contextlib import closing

from service.db import Database
from service.models.bands import Bands
from service.models.store import VersionCache
from service.sessions import committer, observing
from service.sessions.committer import Committer


def test_a_small_request_passes_long_work_unless_they_share_a_session(server, fleet, new_session, monkeypatch):
    monkeypatch.setattr(committer, "_TASKS_PER_COMMIT", 2)
    *many, other = (new_session().rpartition("/")[2] for _ in range(6))
    terms, answered = observing.terms(Bands(), forecast=False, per_row=True), []

    async def note(name, reply):
        counts = await reply
        answered.append((name, counts["accepted"], counts["late"]))

    async def main(database):
        serving = Committer(database, VersionCache(), 2**20)
        await asyncio.gather(
            note("long", observing.observe_many(serving, [fleet.later[0] | {"session": name} for name in many], terms)),
            note("shared", observing.observe(serving, many[-1], fleet.later[1:2], terms)),
            note("other", observing.observe(serving, other, fleet.later[:1], terms)),
        )
        await serving.close()

    with closing(Database(server.database_url)) as database:
        asyncio.run(main(database))
    assert answered == [("other", 1, 0), ("long", 5, 0), ("shared", 1, 0)]
