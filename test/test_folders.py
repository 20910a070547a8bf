"""Symphony surveys, image folders and 7-Scenes."""

import math
import tarfile

import field
import numpy as np
import pytest
from helpers import written
from pyproj import Proj

from lake_localizer import open_survey
from lake_localizer.core.errors import UserError
from lake_localizer.core.pose import SECOND
from lake_localizer.surveys import symphony
from lake_localizer.surveys.pose_table import PoseTable

TABLE = "image,time,x,y,yaw\na.jpg,0,296869.35,5442295.05,-3.1\nb.jpg,1.5,296870.5,5442296.125,3.1\n"
POSES = [[296869.35, 5442295.05, 0, -3.1], [296870.5, 5442296.125, 0, 3.1]]


def symphony_folder(folder, columns=16, digits=4):
    lines = []
    for second in range(field.SECONDS):
        seq, (latitude, longitude) = 900 + second, field.antenna(second)[:2]
        lens, remote = (759.3, 690.4, 370.9, 250.9, 704, 480), 3 if second == 7 else 1
        values = (
            field.START // SECOND + second,
            seq,
            *Proj("EPSG:32632")(longitude, latitude),
            field.true_pose(second)[3],
        )
        lines += ["%t_sec,seq,x,y"] * (second % 80 == 0)
        lines.append(",".join(f"{value:f}" for value in (*values, 1.57, 0.2, *lens, 0, 15.6, remote)[:columns]))
        image = folder / f"{seq // 1000:0{digits}d}" / f"{seq % 1000:0{digits}d}.jpg"
        image.parent.mkdir(parents=True, exist_ok=True)
        image.write_bytes(field.jpeg(second))
    written(folder / "image_auxilliary.csv", "\n".join(lines))
    return folder


def packed(folder):
    with tarfile.open(folder.with_name("140106f.tar.gz"), "w:gz") as archive:
        for path in sorted(folder.rglob("*.*"), reverse=True):
            archive.add(path, path.relative_to(folder.parent))
    return folder.with_name("140106f.tar.gz")


@pytest.mark.parametrize("digits", [4, 5])
def test_a_symphony_folder_of_14_columns_and_its_archive(tmp_path, digits):
    archive = packed(symphony_folder(tmp_path / "140106", 14, digits))
    before = set(tmp_path.rglob("*"))
    for path in (tmp_path / "140106", archive):
        assert field.contents(path) == field.CLEAN
        field.assert_true_poses(open_survey(path).reference())
    assert set(tmp_path.rglob("*")) == before


def test_symphony_rows_that_are_left_out(tmp_path):
    folder = symphony_folder(tmp_path / "140106")
    (folder / "0001/0000.jpg").unlink()
    assert field.contents(folder) == [frame for second, frame in enumerate(field.CLEAN) if second not in (7, 100)]
    assert open_survey(folder).reference().skipped == {"steered by remote control": 1, "row without an image": 1}


def test_an_archive_that_is_cut_or_past_the_limit(tmp_path, monkeypatch):
    archive = packed(symphony_folder(tmp_path / "140106"))
    with monkeypatch.context() as patch, pytest.raises(UserError, match="limit of 50 entries"):
        patch.setattr(symphony, "MAX_ARCHIVE_ENTRIES", 50)
        open_survey(archive)
    archive.write_bytes(archive.read_bytes()[:60_000])
    with pytest.raises(UserError, match="cut or damaged"):
        open_survey(archive)


@pytest.mark.parametrize(
    "text",
    [
        TABLE,
        "\ufeff" + TABLE.replace("\n", "\r\n"),
        TABLE.replace(",", ";").replace(".", ",").replace(",jpg", ".jpg"),
        TABLE.replace(",", "\t"),
        TABLE.replace("image,time,x,y,yaw", " Image, TIME ,X,Y,Yaw"),
        "Survey of 6 January, by boat\n\n" + TABLE.replace("\nb", "\n,,,,\n\nb"),
        TABLE.replace(",0,", ",1970-01-01T01:00:00+01:00,").replace(",1.5,", ",1970-01-01 00:00:01.5,"),
        "\n".join(TABLE.splitlines()[i] for i in (0, 2, 1)),
    ],
    ids=["clean", "windows", "decimal commas", "tabs", "case", "title and blanks", "iso", "unsorted"],
)
def test_poses_csv_as_people_save_it(tmp_path, text):
    (tmp_path / "poses.csv").write_bytes(text.encode())
    (tmp_path / "a.jpg").write_bytes(field.jpeg())
    reference = open_survey(tmp_path).reference()
    assert reference.base.stamps.tolist() == [0, 1_500_000_000]
    assert np.abs(reference.base.poses - POSES).max() < 1e-9 and reference.skipped == {"missing image file": 1}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (TABLE.replace("3.1\n", "177\n"), "line 2: yaw '-177'.*radians"),
        (TABLE.replace("296870.5", '"296,870"'), "line 3.*thousands"),
        (TABLE.replace("296870.5", "296870,5"), "line 3: more cells"),
        (TABLE.replace(",1.5,", ",01/02/2014,"), "line 3: time"),
        (TABLE.replace(",y,", ",north,"), "none named y"),
        (TABLE.replace("time", "when"), "no header row"),
    ],
)
def test_an_ambiguous_poses_csv_names_the_cause(tmp_path, text, cause):
    with pytest.raises(UserError, match=cause):
        PoseTable(written(tmp_path / "poses.csv", text)).track()


def test_a_heading_is_degrees_clockwise_from_north(tmp_path):
    table = written(
        tmp_path / "poses.csv", "time,latitude,longitude,heading\n0,49.104,6.217,90\n1,49.105,6.217,180\n2,,,"
    )
    track = PoseTable(table).track().to(field.HOME)
    assert track.poses[:2] == pytest.approx(np.array([[0, 0, 0, 0], [0, 111.21, 0, -math.pi / 2]]), abs=0.01)
    assert not track.known[2]


def test_seven_scenes_has_splits_and_is_turned_z_up(tmp_path):
    for number, split in ((1, "Train"), (2, "Test")):
        written(tmp_path / f"{split}Split.txt", f"sequence{number}\r\n")
        (tmp_path / f"seq-0{number}").mkdir()
        for frame in range(2):
            (tmp_path / f"seq-0{number}/frame-00000{frame}.color.png").write_bytes(field.jpeg())
            written(
                tmp_path / f"seq-0{number}/frame-00000{frame}.pose.txt", f"1 0 0 {number}\n0 1 0 -1.5\n0 0 1 3\n0 0 0 1"
            )
    for training, x in ((True, 1), (False, 2)):
        track = open_survey(tmp_path, training=training).reference().camera
        assert track.poses[0] == pytest.approx([x, 3, 1.5, math.pi / 2]) and np.diff(track.stamps) == SECOND // 30
    assert open_survey(tmp_path / "seq-01").frame_count == 2
