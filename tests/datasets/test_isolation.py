import os

import pytest

from service.datasets.isolation import isolated
from service.errors import InvalidData


def test_a_reader_is_reused_only_after_a_modest_file_that_was_read_to_its_end():
    def read(*, reuse, count=None):
        # `eval` stands in for a reader: the process can import it by name.
        with isolated(eval, "__import__('os').getpid(), range(1000)", memory_bytes=2**32, reuse=reuse) as (pid, items):
            assert [item for _, item in zip(range(count or 2000), items, strict=False)] == list(range(count or 1000))
        return pid

    first = read(reuse=True)
    assert read(reuse=True, count=10) == first != os.getpid()
    second = read(reuse=False)
    assert len({first, second, read(reuse=True)}) == 3
    with pytest.raises(InvalidData, match="memory"), isolated(bytes, 2**33, memory_bytes=2**32, reuse=True):
        pass
