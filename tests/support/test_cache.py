import os
import time

from hotloop.support.cache import IN_USE_S, evict


def test_the_oldest_files_go_but_none_that_may_be_in_use(tmp_path):
    ages = {"fresh": 0, "recent": 60, "old": 2 * IN_USE_S, "oldest": 3 * IN_USE_S, "abandoned": 2 * IN_USE_S}
    for name, age in ages.items():
        path = tmp_path / name
        path.mkdir() if name == "abandoned" else path.write_bytes(bytes(100))
        os.utime(path, (time.time() - age,) * 2)
    evict(tmp_path, 300)
    assert sorted(os.listdir(tmp_path)) == ["fresh", "old", "recent"]
    evict(tmp_path, 0)
    assert sorted(os.listdir(tmp_path)) == ["fresh", "recent"]
