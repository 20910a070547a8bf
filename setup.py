from glob import glob

from setuptools import find_packages, setup

PACKAGE = "lake_localizer"
CUDA_PLATFORM = "sys_platform == 'linux' and platform_machine == 'x86_64'"
# httpcore2 2.19.0, which downloads the weights, overflows where HF_HUB_ETAG_TIMEOUT is very long.
MAP = ["gtsam>=4.3", "httpcore2!=2.19.0", "huggingface-hub>=0.30", "onnx>=1.17", "safetensors>=0.4"]

setup(
    name=PACKAGE,
    version="0.1.0",
    description="Tell where a survey boat is on a lake from its camera alone.",
    license="MIT",
    python_requires=">=3.12",
    packages=find_packages(include=[PACKAGE, f"{PACKAGE}.*"]),
    package_data={PACKAGE: ["py.typed"], f"{PACKAGE}.evaluation": ["templates/*"]},
    data_files=[
        ("share/ament_index/resource_index/packages", [f"resource/{PACKAGE}"]),
        (f"share/{PACKAGE}", ["package.xml"]),
        (f"share/{PACKAGE}/launch", glob("launch/*.launch.py")),
        (f"share/{PACKAGE}/config", glob("config/*")),
    ],
    install_requires=[
        "av>=14.2",
        "gpxpy>=1.6",
        "indexed-gzip>=1.8",
        "jinja2>=3.1",
        "joblib>=1.4",
        "lz4>=4",
        "matplotlib>=3.8",
        "mcap>=1.2",
        "numpy>=1.26",
        f"onnxruntime-gpu>=1.21; {CUDA_PLATFORM}",
        "onnxruntime>=1.21; sys_platform != 'linux' or platform_machine != 'x86_64'",
        "opencv-contrib-python-headless>=4.9",
        "pillow>=10",
        "platformdirs>=4",
        "pydantic>=2.7",
        "pyproj>=3.6",
        "rich>=13",
        "rosbags>=0.11",
        "ruamel.yaml>=0.18",
        "scipy>=1.11",
        "typer>=0.15",
        "zstandard>=0.22",
    ],
    extras_require={
        "map": MAP,
        "train": [*MAP, "accelerate>=1.0", "torch>=2.5"],
        "surf": ["mahotas>=1.4.15"],
        "cuda": [f"onnxruntime-gpu[cuda,cudnn]; {CUDA_PLATFORM}"],
    },
    entry_points={
        "console_scripts": [
            f"lake-localizer = {PACKAGE}.cli.main:main",
            f"localizer_node = {PACKAGE}.nodes.localizer:main",
            f"plan_launch = {PACKAGE}.nodes.plan:main",
            f"replay_node = {PACKAGE}.nodes.replay:main",
            f"comparison_node = {PACKAGE}.nodes.comparison:main",
        ],
        f"{PACKAGE}.methods": [
            f"keyframes = {PACKAGE}.localization.keyframes.pipeline:KeyframeMethod",
            f"place-cnn = {PACKAGE}.localization.networks:PlaceMethod",
            f"pose-cnn = {PACKAGE}.localization.networks:RegressionMethod",
            f"surf-cnn = {PACKAGE}.localization.networks:RegressionMethod",
        ],
        f"{PACKAGE}.trainers": [
            f"keyframes = {PACKAGE}.training.keyframes.build:train_keyframes",
            *(f"{name}-cnn = {PACKAGE}.training.networks.build:train_network" for name in ("place", "pose", "surf")),
        ],
    },
)
