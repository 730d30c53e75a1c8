"""What the dashboard's page costs with 100 variants of 10 fits: python benchmarks/dashboard.py"""

import sys
import tempfile
import time
from pathlib import Path

from alzray.dashboard.page import Page

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from run_fixtures import Simulated, simulate_run


def measure(what: str, page: Page) -> None:
    began = time.process_time()
    size = len(page.render().encode())
    print(f"{what}: {time.process_time() - began:.2f} CPU-seconds, {size / 1000:.0f} kB")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        variants = {f"v{index}": Simulated(1 + index / 100) for index in range(100)}
        run = simulate_run(folder, variants, evaluation={"folds": 5, "seeds": [0, 1], "test": "sealed"})
        last = run.fit(run.manifest().variants["v99"].fits[-1].key).store / "done.json"
        done = last.read()
        last.remove()
        served = Page(run)
        measure("The first page", served)
        measure("A later one", served)
        last.write(done)
        measure("When a variant has finished", served)
