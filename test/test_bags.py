"""Bags as they come home: split, compressed, cut, or with more topics than we want."""

import json
import shutil
import sqlite3
from collections import defaultdict

import field
import pytest
import zstandard
from helpers import command, refusal, rows, written
from mcap.reader import make_reader
from mcap.writer import CompressionType, Writer

from lake_localizer import open_survey
from lake_localizer.core.errors import UserError
from lake_localizer.surveys.summary import summarize


def test_public_bags_give_their_true_counts(data):
    expected = defaultdict(dict)
    for row in rows(data / "bags/expected.csv"):
        expected[row["path"]][row["topic"]] = int(row["true_count"])
    lines = command("inspect", "--json", *(data / "bags" / path for path in expected)).splitlines()
    assert [json.loads(line)["topics"] for line in lines] == list(expected.values())


@pytest.mark.parametrize("storage", ["MCAP", "SQLITE3"])
def test_metadata_and_names_do_not_matter(tmp_path, storage):
    bag = field.bag(tmp_path / "bag", storage=storage).rename(tmp_path / "what? #1.bag")
    field.assert_true_poses(open_survey(bag).reference())
    (file,) = bag.glob("survey*")
    written(bag / "metadata.yaml", "rosbag2_bagfile_information: {storage_identifier: '', duration: {nanoseconds: 1}}")
    assert field.contents(bag) == field.CLEAN and open_survey(bag).duration_s == pytest.approx(199, abs=0.01)
    (bag / "metadata.yaml").unlink()
    assert field.contents(bag) == field.contents(file) == field.CLEAN


@pytest.mark.parametrize("storage", ["MCAP", "SQLITE3"])
def test_a_split_and_compressed_bag_with_an_empty_last_file(tmp_path, storage):
    made, bag = field.messages(), tmp_path / "split"
    bag.mkdir()
    for part in range(13):
        (file,) = field.bag(tmp_path / str(part), made[77 * part : 77 * (part + 1)], storage).glob("survey*")
        (bag / f"run_{part}{file.suffix}.zstd").write_bytes(zstandard.compress(file.read_bytes()))
    (bag / f"run_13{file.suffix}").touch()
    assert field.contents(bag) == field.CLEAN
    assert "run_13" in open_survey(bag).notices[0]


def test_messages_compressed_one_by_one_and_left_in_the_journal(tmp_path):
    (file,) = field.bag(tmp_path / "bag", storage="SQLITE3").glob("*.db3")
    database = sqlite3.connect(file)
    database.execute("PRAGMA journal_mode = WAL")
    database.create_function("zstd", 1, zstandard.compress)
    database.execute("UPDATE messages SET data = zstd(data)")
    database.execute("DELETE FROM messages WHERE timestamp > ?", [field.CLEAN[150][0]])
    database.commit()
    crashed = shutil.copytree(tmp_path / "bag", tmp_path / "crashed")
    database.close()
    before = {path: path.read_bytes() for path in crashed.iterdir()}
    assert field.contents(crashed) == field.CLEAN[:150]
    assert {path: path.read_bytes() for path in crashed.iterdir()} == before


def test_ros1_parts_are_one_survey(tmp_path):
    for part in range(20):
        field.ros1_bag(tmp_path / f"2014-01-06-08-30-57_{part}.bag", range(10 * part, 10 * part + 10))
    assert field.contents(tmp_path) == field.CLEAN
    field.assert_true_poses(open_survey(tmp_path).reference())


def rewritten(source, target, **options):
    with source.open("rb") as old, target.open("wb") as new:
        writer, channels = Writer(new, **options), {}
        writer.start("ros2")
        for schema, channel, message in make_reader(old).iter_messages():
            if channel.id not in channels:
                kind = writer.register_schema(schema.name, schema.encoding, schema.data)
                channels[channel.id] = writer.register_channel(channel.topic, "cdr", kind)
            writer.add_message(channels[channel.id], message.log_time, message.data, message.publish_time)
        writer.finish()
    return target.read_bytes()


@pytest.mark.parametrize(
    "options", [{"use_chunking": False}, {"compression": CompressionType.NONE, "chunk_size": 50_000}]
)
def test_a_cut_mcap_gives_every_complete_frame(tmp_path, options):
    whole = rewritten(field.bag(tmp_path / "bag") / "survey.mcap", tmp_path / "cut.mcap", **options)
    for frames in (1, 77, 200):
        end = whole.index(field.jpeg(frames - 1)) + len(field.jpeg(frames - 1))
        for cut, complete in ((end + 20, frames), (end - 1, frames - 1)):
            (tmp_path / "cut.mcap").write_bytes(whole[:cut])
            survey = open_survey(tmp_path / "cut.mcap")
            assert survey.frame_count == complete and "the recording stops at 2014-05-13" in survey.notices[0]
            assert not complete or field.contents(tmp_path / "cut.mcap") == field.CLEAN[:complete]


@pytest.mark.parametrize("compression", [CompressionType.ZSTD, CompressionType.LZ4])
def test_a_cut_compressed_mcap_gives_what_can_be_unpacked(tmp_path, compression):
    whole = rewritten(
        field.bag(tmp_path / "bag") / "survey.mcap", tmp_path / "cut.mcap", compression=compression, chunk_size=20_000
    )
    (tmp_path / "cut.mcap").write_bytes(whole[: len(whole) // 2])
    found = field.contents(tmp_path / "cut.mcap")
    assert len(found) > 85 and found == field.CLEAN[: len(found)]


def test_files_that_cannot_be_read_name_their_repair(tmp_path):
    (database,) = field.bag(tmp_path / "bag", storage="SQLITE3").glob("*.db3")
    for file, repair in ((database, ".recover"), (field.ros1_bag(tmp_path / "one.bag"), "rosbag reindex")):
        file.write_bytes(file.read_bytes()[:100_000])
        said = refusal("inspect", file)
        assert str(file) in said and repair in said


def test_two_cameras_need_a_setting(tmp_path):
    made = [["/joint_states" if role == "pan" else role, message, time] for role, message, time in field.messages()]
    bag = field.bag(
        tmp_path / "bag", made + [["/bow/image/compressed", m, t] for role, m, t in made[:50] if role == "image"]
    )
    with pytest.raises(UserError, match=r"/axis/image_raw/compressed, /bow/image/compressed.*topics.image"):
        field.contents(bag)
    written(tmp_path / "bag.yaml", "topics: {image: /bow/image/compressed}")
    assert field.contents(bag) == field.CLEAN[:10]


def test_an_image_topic_without_messages(tmp_path):
    (file,) = field.bag(tmp_path / "bag", storage="SQLITE3").glob("*.db3")
    with sqlite3.connect(file) as database:
        database.execute("DELETE FROM messages WHERE length(data) > 600")
    assert "/axis/image_raw/compressed has no messages" in summarize(open_survey(file))["problems"][0]
    assert "has no messages" in refusal("train", file, "--out", tmp_path / "model")


def test_our_own_topics_and_the_raw_twin_are_no_sensors(tmp_path):
    made = [["/navsat" if role == "fix" else role, message, time] for role, message, time in field.messages()]
    fix, image, time = field.of(made, "/navsat")[0], field.of(made, "image")[0], made[-1][2]
    raw = field.new_message(
        "sensor_msgs/Image",
        header=image.header,
        height=1,
        width=1,
        encoding="mono8",
        is_bigendian=0,
        step=1,
        data=image.data[:1],
    )
    status = field.new_message("diagnostic_msgs/DiagnosticArray", header=image.header, status=[])
    extra = {
        "/boat/lake_localizer/fix": fix,
        "/eye/fix": fix,
        "/eye/status": status,
        "/eye/debug_image/compressed": image,
    }
    extra |= {"/axis/image_raw": raw, "/replay/gps/fix": fix, "/replay/axis/image_raw/compressed": image}
    survey = open_survey(field.bag(tmp_path / "bag", made + [[name, message, time] for name, message in extra.items()]))
    assert (survey.roles.chosen["fix"], survey.roles.chosen["image"]) == ("/navsat", "/axis/image_raw/compressed")
    field.assert_true_poses(survey.reference())
