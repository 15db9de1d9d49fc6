import subprocess
import sys
import time

import pytest

from bandgate.core.digests import safe_name
from bandgate.state.store import Store


def write(text):
    return lambda out: (out / "result.txt").write_text(text)


def test_equal_inputs_reuse_the_entry_and_others_do_not(tmp_path):
    store = Store(tmp_path)
    first = store.ensure("step", {"a": 1, "b": 2}, write("first"))
    again = store.ensure("step", {"b": 2, "a": 1}, write("second"))
    other = store.ensure("step", {"a": 1, "b": 3}, write("third"))

    assert [ref.reused for ref in (first, again, other)] == [False, True, False]
    assert (store.path(again) / "result.txt").read_text() == "first"
    assert first.content == again.content != other.content


def test_an_interrupted_step_leaves_no_entry(tmp_path):
    def interrupted(out):
        write("half")(out)
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        Store(tmp_path).ensure("step", {}, interrupted)

    assert list(tmp_path.rglob("result.txt")) == []


@pytest.mark.parametrize("name", ["result.txt", "manifest.json"])
@pytest.mark.parametrize("damage", [lambda path: path.unlink(), lambda path: path.write_text("[]")])
def test_a_damaged_entry_is_made_again(tmp_path, name, damage):
    store = Store(tmp_path)
    damage(store.path(store.ensure("step", {}, write("whole"))) / name)
    mended = store.ensure("step", {}, write("whole"))

    assert (mended.reused, (store.path(mended) / "result.txt").read_text()) == (False, "whole")


def test_a_fresh_store_makes_each_entry_again_once(tmp_path):
    Store(tmp_path).ensure("step", {}, write("old"))
    fresh = Store(tmp_path, not_before=time.time())

    assert [fresh.ensure("step", {}, write("new")).reused for _ in range(2)] == [False, True]


def test_prune_removes_the_scratch_folder_of_a_killed_process_and_no_live_one(tmp_path):
    killed = """if True:
        import os, pathlib, sys
        from bandgate.state.store import Store
        with Store(pathlib.Path(sys.argv[1])).scratch() as folder:
            (folder / "result.txt").write_text("dead")
            os._exit(0)
    """
    subprocess.run([sys.executable, "-c", killed, tmp_path], check=True)
    with Store(tmp_path).scratch() as folder:
        write("live")(folder)
        assert Store(tmp_path).prune(time.time()).removed == [len("dead")]
        assert [file.read_text() for file in tmp_path.rglob("result.txt")] == ["live"]

    assert not [path for path in tmp_path.rglob("*") if path.is_file()]


def test_safe_names_never_collide_or_leave_their_folder():
    names = ["a/b (x)", "a_b_x", "a b x", "..", "", "é", "è", "x" * 300, "x" * 301]
    safe = [safe_name(name) for name in names]

    assert len(set(safe)) == len(names)
    assert safe[1] == "a_b_x"
    assert all(0 < len(name) < 80 and "/" not in name and name[0] != "." for name in safe)
