"""How long does an expert wait for a segmentation, from the client's request to the file on its disk?

    python benchmarks/latency.py BUNDLE IMAGES
    python benchmarks/latency.py BUNDLE IMAGES --clicks      after each click on one slice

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
    parser.add_argument("--clicks", action="store_true")
    options = parser.parse_args()

    with tempfile.TemporaryDirectory() as scratch:
        command = [sys.executable, "-c", "from monai_semiweak.cli import main; main()", "serve", options.images]
        command += ["--model", options.bundle, "--out", Path(scratch, "work"), "--port", "0", "--device", "cpu"]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
            try:
                started = next(filter(None, (re.search(r"Serving .* at (\S+)\. ", line) for line in server.stdout)))
                client = MONAILabelClient(started[1], scratch)
                seconds = []
                cases = sorted(client.datastore()["objects"])[: options.scans]
                asked = [("semiweak", case, {}) for case in cases]
                if options.clicks:
                    label, clicks = client.info()["labels"][0], [[100 + n, 100, 4] for n in range(8)]
                    asked = [("click", cases[0], {"label": label, "foreground": clicks[:n]}) for n in range(1, 9)]
                for model, case, params in asked:
                    start = time.perf_counter()
                    client.infer(model, case, params | {"result_extension": ".nrrd", "result_dtype": "uint8"})
                    seconds.append(time.perf_counter() - start)
            finally:
                server.terminate()
                server.communicate()
    first, others = seconds[0], seconds[1:] or seconds
    median = statistics.median(others)
    print(f"{len(seconds)} requests: first {first:.2f} s, then median {median:.2f} s, slowest {max(others):.2f} s")


if __name__ == "__main__":
    main()
