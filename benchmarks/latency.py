"""How long does an expert wait for a segmentation, from the client's request to the file on its disk?

    python benchmarks/latency.py BUNDLE IMAGES

It starts the real server, so it needs `semiweak serve --install`. IMAGES is only read.
"""

import argparse
import re
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from monailabel.client.client import MONAILabelClient


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bundle", type=Path)
    parser.add_argument("images", type=Path)
    parser.add_argument("--scans", type=int, default=20)
    options = parser.parse_args()

    with tempfile.TemporaryDirectory() as scratch:
        command = [sys.executable, "-c", "from monai_semiweak.cli import main; main()", "serve", options.images]
        command += ["--model", options.bundle, "--out", Path(scratch, "work"), "--port", "0", "--device", "cpu"]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
            try:
                started = next(filter(None, (re.search(r"Serving .* at (\S+)\. ", line) for line in server.stdout)))
                client = MONAILabelClient(started[1], scratch)
                seconds = []
                for case in sorted(client.datastore()["objects"])[: options.scans]:
                    start = time.perf_counter()
                    client.infer("semiweak", case, {"result_extension": ".nrrd", "result_dtype": "uint8"})
                    seconds.append(time.perf_counter() - start)
            finally:
                server.terminate()
                server.communicate()
    median = statistics.median(seconds)
    print(f"{len(seconds)} scans: first {seconds[0]:.2f} s, median {median:.2f} s, slowest {max(seconds):.2f} s")


if __name__ == "__main__":
    main()
