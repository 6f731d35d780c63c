"""`ollama-deploy init`: the files that a checkout has, for use outside one."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from ollama_deploy.errors import BadInputError, DeployError

PROJECT = Path(__file__).parents[1] / "data/project"


def init(
    directory: Annotated[Path, typer.Argument(metavar="DIR", help="Created if it is absent.")],
) -> None:
    """Write site.yml, ansible.cfg and the example inventories. Existing files are kept."""
    directory = directory.expanduser()
    if directory.exists() and not directory.is_dir():
        raise BadInputError(f"{directory} is a file. Name a directory, new or existing.")
    examples = sorted((PROJECT / "inventories").rglob("*.yml"))
    try:
        for path in (PROJECT / "site.yml", PROJECT / "ansible.cfg", *examples):
            target = directory / path.relative_to(PROJECT)
            if target.exists() or target.is_symlink():
                print(f"kept   {target}")
                continue
            # Outside a checkout, Ansible finds the collection beside the installed package.
            text = path.read_text(encoding="utf-8").replace("collections_path = collections\n", "")
            target.parent.mkdir(parents=True, exist_ok=True)
            target.write_text(text, encoding="utf-8")
            print(f"wrote  {target}")
    except OSError as error:
        raise DeployError(
            f"Cannot write {error.filename}: {error.strerror}. Choose another directory."
        ) from None
    if not examples:  # The collection's tarball leaves them out.
        print("\nWrite an inventory with a group `ollama`, and list ollama_models for it.")
        return
    print(
        "\nPut your host's address and login in an inventory's hosts.yml, then run:\n"
        f"  cd {shlex.quote(str(directory))} && ansible-playbook site.yml -i inventories/strix"
    )
