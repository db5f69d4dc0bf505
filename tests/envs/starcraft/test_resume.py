import pytest

from hierwrap import HierwrapError
from hierwrap.runs.config import read_config
from hierwrap.runs.trainer import train

SMALL = "planner=rule steps=16 worlds=1 episodes=1 epoch_length=8 max_steps=4 pictures=false"
ROWS = "S....T\n......\n"


@pytest.mark.parametrize(
    ("name", "changed"), [("map.txt", ROWS.replace("..\n", "#.\n")), ("route.csv", "3,1")]
)
def test_a_run_resumes_only_on_the_same_map_and_route(name, changed, tmp_path, monkeypatch):
    def kill(stage, done, total):
        if stage == "train" and done > 10:
            raise SystemExit

    monkeypatch.chdir(tmp_path)
    files = {"map.txt": ROWS, "route.csv": "2,1"}
    for path, text in files.items():
        (tmp_path / path).write_text(text)
    config = read_config("terrain").assigned([*SMALL.split(), "map=map.txt", "waypoints=route.csv"])
    with pytest.raises(SystemExit):
        train(config, tmp_path / "run", progress=kill)
    (tmp_path / name).write_text(changed)
    with pytest.raises(HierwrapError, match="was started with map="):
        train(config, tmp_path / "run", resume=True)
    (tmp_path / name).write_text(files[name] + "\n")
    assert train(config, tmp_path / "run", resume=True).env_steps == 16
