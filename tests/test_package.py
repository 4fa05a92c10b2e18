import json
import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]


def test_the_wheel_runs_the_demo_outside_the_checkout(tmp_path):
    def python(*arguments, **options):
        command = [sys.executable, *map(str, arguments)]
        result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, **options)
        assert result.returncode == 0, result.stderr
        return result.stdout

    python("-m", "build", "--wheel", "--no-isolation", "--outdir", "dist", ROOT)
    python("-m", "pip", "install", "--no-deps", "--no-index", "--target", "site", *tmp_path.glob("dist/*.whl"))
    env = {**os.environ, "PYTHONPATH": str(tmp_path / "site")}
    assert python("-c", "import compress; print(compress.__file__)", env=env).startswith(str(tmp_path))

    report = json.loads(python(tmp_path / "site" / "bin" / "compress", "demo", "--json", env=env))
    original, final = report["stages"][0], report["stages"][-1]
    assert report["accepted"] and final["accuracy"]["map50"] > 0.95
    assert final["gflops"] < 0.9 * original["gflops"]
    assert (tmp_path / "demo-out" / "model.ncnn.param").is_file()
