import pytest

from hierwrap.core.episodes import Episode, Step
from hierwrap.core.errors import InputError
from hierwrap.runs.records import claim_folder, write_records
from hierwrap.runs.text.episode_files import read_episodes

EPISODE = Episode(
    "boil", 3, "gold", "Boil.", Step("look", "A room."), (Step("wait", "Done.", 100),)
)


@pytest.fixture
def path(tmp_path):
    write_records(tmp_path / "episodes.jsonl", [EPISODE.to_record()] * 2)
    return tmp_path / "episodes.jsonl"


def test_a_file_saved_on_windows_reads_the_same(path):
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n\r\n"))
    assert list(read_episodes(path)) == [EPISODE] * 2


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"format": 1', '"format": 2', "not a hierwrap record of format 1"),
        ('"variation": 3', '"variation": "x"', "variation: .*valid integer"),
        ('"action": "wait", ', "", "steps.0.action: Field required"),
        ('"steps": [', '"steps": ', "not JSON"),
    ],
)
def test_a_bad_record_is_reported_with_its_line(path, old, new, message):
    good, other = path.read_text().splitlines()
    path.write_text(f"{good}\n{other.replace(old, new)}\n")
    with pytest.raises(InputError, match=f"episodes.jsonl:2: .*{message}"):
        list(read_episodes(path))


def test_a_folder_serves_one_job(path):
    with pytest.raises(InputError, match="another job"), claim_folder(path.parent, "job", {}):
        pass
    with (
        claim_folder(path.parent / "new", "job", {}),
        pytest.raises(InputError, match="Another job is using"),
        claim_folder(path.parent / "new", "job", {}),
    ):
        pass
