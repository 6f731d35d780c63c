"""The command line behind scripts/lab."""

import os
import sys
from pathlib import Path
from typing import Annotated

import typer

from tests.lab.commands import LabError

try:
    # Importing this reads OLLAMA_LAB_RELEASE, and a bad value deserves no traceback.
    from tests.lab.assets.releases import offered_releases
except LabError as error:
    sys.exit(f"lab: {error}")

from tests.lab import gpu, standing
from tests.lab.assets.image import host_image, llama_cpp_image, zstd_host_image
from tests.lab.assets.models import model_store
from tests.lab.controller import PROJECT
from tests.lab.meminfo import meminfo

DEFAULT_DIRECTORY = PROJECT / ".lab"
Directory = Annotated[Path, typer.Option("--dir", help="Where the lab keeps its files.")]

app = typer.Typer(
    help="Throwaway hosts to run the playbook against.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
)


def _size(text: str) -> str:
    meminfo(text)  # Raises ValueError, which typer reports as bad input.
    return text


def build_for_hosts() -> None:
    host_image()
    offered_releases()
    model_store()


@app.command()
def build() -> None:
    """Build the images, the Ollama releases and the models, unless they are cached."""
    build_for_hosts()
    zstd_host_image()
    llama_cpp_image()
    gpu.driver()


@app.command()
def up(
    directory: Directory = DEFAULT_DIRECTORY,
    ram: Annotated[
        str | None, typer.Option(parser=_size, metavar="SIZE", help="Simulated RAM, such as 2GiB.")
    ] = None,
    hosts: Annotated[int, typer.Option(min=1, help="How many hosts to start.")] = 1,
    podman_arguments: Annotated[
        list[str] | None, typer.Argument(help="After --, more options for `podman create`.")
    ] = None,
) -> None:
    """Start a bare host and the lab's server, and write an inventory for them."""
    build_for_hosts()
    for host in standing.up(directory, hosts, ram=ram, podman_arguments=podman_arguments or ()):
        print(f"{host.name} is up at {host.address} (container {host.container})")
    print(f"Inventory: {os.path.relpath(directory / 'inventory')}")


@app.command()
def down(directory: Directory = DEFAULT_DIRECTORY) -> None:
    """Remove the hosts and the server of this lab, and of no other."""
    standing.down(directory)


@app.command()
def run(script: str, directory: Directory = DEFAULT_DIRECTORY) -> None:
    """Run shell commands as root on the first host."""
    result = standing.first_host(directory).run(script, check=False)
    sys.stdout.write(result.stdout)
    sys.stderr.write(result.stderr)
    raise typer.Exit(result.returncode)


@app.command()
def ask(model: str, question: str, directory: Directory = DEFAULT_DIRECTORY) -> None:
    """Print the reply of a model on the first host."""
    options = {"temperature": 0, "num_predict": 100}
    request = {"model": model, "prompt": question, "options": options}
    print(standing.first_host(directory).api("/api/generate", request)["response"])


@app.command(hidden=True)
def serve(address: str, directory: Directory = DEFAULT_DIRECTORY) -> None:
    standing.serve(directory, address)


if __name__ == "__main__":
    try:
        app(prog_name="scripts/lab")
    except LabError as error:
        sys.exit(f"lab: {error}")
