"""Nothing reports home."""

import os
import subprocess
import sys

from helpers import command

SWITCHES = ("ORT_DISABLE_TELEMETRY", "HF_HUB_DISABLE_TELEMETRY", "XDG_CACHE_HOME")


def environment(home):
    """A new user's, but for the weights that the `model` fixture has fetched."""
    from huggingface_hub.constants import HF_HUB_CACHE

    home.mkdir()
    kept = {name: value for name, value in os.environ.items() if name not in SWITCHES}
    return kept | {"HOME": str(home), "HF_HUB_CACHE": HF_HUB_CACHE}


def test_no_command_writes_into_a_new_home(tmp_path, lake, model):
    fresh = environment(tmp_path / "home")
    command("localize", model, lake / "fast", "--out", tmp_path / "a.csv", env=fresh)
    assert list((tmp_path / "home").rglob("*")) == []


def test_training_with_weights_at_hand_opens_no_connection(tmp_path, lake, model):
    script = f"""
import sys
sys.addaudithook(lambda event, arguments: event in ("socket.connect", "socket.getaddrinfo") and print(event))
from lake_localizer.cli.main import main
sys.argv[1:] = ["train", {str(lake / "fast")!r}, "--out", "model"]
main()
"""
    options = {"cwd": tmp_path, "env": environment(tmp_path / "home"), "capture_output": True, "text": True}
    said = subprocess.run([sys.executable, "-c", script], check=True, **options).stdout
    assert "Wrote" in said and "socket" not in said
    assert [path for path in (tmp_path / "home").rglob("*") if path.is_file()] == []
