"""The simulated plant."""

from importlib.resources import files
from pathlib import Path

from forewarn.config import load_config
from forewarn.errors import UsageError
from forewarn.files import write_atomically
from forewarn.plant import CONFIG
from forewarn.simulate.compressor import compressor
from forewarn.simulate.embosser import embosser
from forewarn.simulate.exports import DEMO_DAYS, write_daily


def make_demo(folder: Path) -> None:
    """Write its config and its machines' files, into a new folder or over an earlier demo."""
    config = folder / CONFIG
    if config.exists():
        if not (load_config(config).simulated and (folder / "exports").is_dir()):
            raise UsageError(f"{folder} is already a plant. Name another folder for the demo.")
    elif folder.exists() and any(folder.iterdir()):
        raise UsageError(f"{folder} is not empty. Name another folder for the demo.")
    else:
        write_atomically(config, files("forewarn.simulate").joinpath("demo.yaml").read_bytes())
    write_daily(compressor(DEMO_DAYS), folder / "exports" / "compressor-1")
    write_daily(embosser(hours=120), folder / "exports" / "embosser", ".csv.gz")
