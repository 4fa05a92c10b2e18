"""The upstream releases that `.ci/oracles` installs. As a script, this lists those that need their own folder."""

import importlib.util
import os
from pathlib import Path

from platformdirs import user_cache_path

YOLOV5, ULTRALYTICS = "yolov5", "ultralytics"  # in the environment
YOLOV5_3 = "yolov5processor==1.2"  # the code of release 3.0, which its authors never packaged
YOLOV5_4 = "yolov5==4.0.14"
YOLOV5_5 = "yolov5==5.0.0"
YOLOV5_6 = "yolov5==6.0.7"
YOLOV7 = "yolov7detect==1.0.1"
ULTRALYTICS_8_0 = "ultralytics==8.0.40"
ULTRALYTICS_8_3 = "ultralytics==8.3.100"
_OLDER = (YOLOV5_3, YOLOV5_4, YOLOV5_5, YOLOV5_6, YOLOV7, ULTRALYTICS_8_0, ULTRALYTICS_8_3)


def package_name(release):
    return release.partition("==")[0].removesuffix("detect")


def import_folder(release):
    """The folder that holds the release's package; None where it is not installed."""
    if release in _OLDER:
        return _own_folder(release) if _own_folder(release).is_dir() else None
    found = importlib.util.find_spec(release)
    return found and Path(found.origin).parents[1]


def all_installed():
    return all(map(import_folder, (YOLOV5, ULTRALYTICS, *_OLDER)))


def _own_folder(release):
    return Path(os.environ.get("COMPRESS_ORACLES") or user_cache_path("compress-oracles")) / release.replace("==", "-")


if __name__ == "__main__":
    for older in _OLDER:
        print(older, _own_folder(older), sep="\t")
