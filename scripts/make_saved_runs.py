"""Write tests/data/saved/version_2*.nbdebug, from the programs inside the version 1 files.

Run it from the project's root: python -m scripts.make_saved_runs
"""

import contextlib
import warnings

import nbdebug
from tests.debugging import record_loop
from tests.support import DATA, record_source

OPTIONS = {"truncation": {"times": 2}, "promotion": {"budget": "100KB"}}


def main() -> None:
    folder = DATA / "saved"
    warnings.simplefilter("ignore")
    nbdebug.save_run(record_loop(till_filter_pass="has_nan")[0], folder / "version_2.nbdebug")
    for path in sorted(folder.glob("version_1_*.nbdebug")):
        name = path.stem.removeprefix("version_1_")
        (source,) = nbdebug.load_run(path).sources.values()
        with contextlib.suppress(ValueError):  # which one program raises
            record_source(source.text, **OPTIONS.get(name, {}))
        run = nbdebug.last_run()
        assert run is not None
        nbdebug.save_run(run, folder / f"version_2_{name}.nbdebug")


if __name__ == "__main__":
    main()
