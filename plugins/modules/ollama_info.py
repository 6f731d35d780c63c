#!/usr/bin/python
"""Report what any Ollama server has installed, stored and loaded."""

DOCUMENTATION = r"""
module: ollama_info
short_description: Report what any Ollama server has installed, stored and loaded
description:
  - Needs neither root nor the rest of this collection.
  - Fails if no server answers, but still returns RV(reachable) and RV(binary).
author: The ollama-deploy maintainers (!UNKNOWN)
attributes:
  check_mode:
    description: Changes nothing in either mode.
    support: full
  diff_mode:
    description: There is never a change to show.
    support: N/A
options:
  url:
    description: The server, written as in E(OLLAMA_HOST), which is used if this is not given.
    type: str
    default: 127.0.0.1:11434
"""

EXAMPLES = r"""
- name: Ask what is stored
  ollama_deploy.core.ollama_info:
  register: found
"""

RETURN = r"""
reachable:
  description: Whether a server answered.
  type: bool
  returned: always
binary:
  description: The C(path) and C(version) of the C(ollama) command on this host, or null.
  type: dict
  returned: always
version:
  description: The server's version.
  type: str
  returned: success
models:
  description: Each stored model as C(/api/tags) lists it, with C(name), C(digest) and C(size).
  type: list
  elements: dict
  returned: success
loaded:
  description: Each model in memory as C(/api/ps) lists it, with C(size_vram) and C(expires_at).
  type: list
  elements: dict
  returned: success
"""


from ansible.module_utils.basic import AnsibleModule, env_fallback

from ..module_utils.api import Api
from ..module_utils.names import Names
from ..module_utils.remedies import explain_request
from ..module_utils.system import HostError, binary_version


def main() -> None:
    url = {"default": "127.0.0.1:11434", "fallback": (env_fallback, ["OLLAMA_HOST"])}
    module = AnsibleModule({"url": url}, supports_check_mode=True)
    path = module.get_bin_path("ollama", opt_dirs=["/usr/local/bin"])
    binary = path and {"path": path, "version": binary_version(path)}
    try:
        names = Names(Api(module.params["url"]))
        models = [names.row(name) for name in sorted(names.all())]
        found = {"version": names.release, "models": models, "loaded": names.api.loaded()}
    except HostError as error:
        module.fail_json(explain_request(error), reachable=False, binary=binary)
    module.exit_json(changed=False, reachable=True, binary=binary, **found)


if __name__ == "__main__":
    main()
