---
argument_specs:
  main:
    short_description: Check the inventory, survey the host and size its models
    description: >-
      Changes nothing on the host. It prints the plan and registers it for the other roles,
      or stops with the reason. These options are the variables of the whole collection.
    options:
      # Models and sizing
      ollama_models:
        type: raw
        required: true
        description: >-
          The models to serve. Each is a name, or a mapping with C(name) and these options: C(quant)
          (V(auto), one, or a list), C(sources) (more candidates, such as V(hf.co/USER/REPO:Q6_K)),
          C(context) (V(auto), or tokens per request such as V(64K)), C(min_context) (default 4096),
          C(serve_as) (default: the name plus V(-fit)), C(resident) (must fit beside the other
          resident models) and C(preload) (load it now and keep it loaded, as a
          resident model). At most 64.
      ollama_parallel:
        type: raw
        default: auto
        description: Slots, that is requests served at once. Each has the whole context.
      ollama_kv_cache_type:
        type: str
        default: auto
        description: V(f16), V(q8_0) or V(q4_0). The last is used only when asked for.
      ollama_priority:
        type: str
        default: balanced
        description: >-
          What to gain first: V(balanced), V(quality), V(context), V(concurrency) or V(speed).
      ollama_backend:
        type: str
        default: auto
        description: >-
          V(cuda), V(vulkan), V(rocm) or V(cpu). V(auto) takes CUDA on NVIDIA, Vulkan on Strix Halo,
          and the CPU on a host with no GPU.

      # Installation
      ollama_version:
        type: str
        description: >-
          The release, such as V(0.24.0). Unset keeps what is installed; a bare host gets 0.40.16. A
          change upgrades or downgrades, and rolls back if verification fails.
      ollama_install_method:
        type: str
        default: script
        description: >-
          V(script) (the official one, under guard), V(archive) (the checksummed release files) or
          V(docker).
      ollama_install_script_url:
        type: str
        default: https://ollama.com/install.sh
        description: Where the install script is.
      ollama_release_url:
        type: str
        default: https://github.com/ollama/ollama/releases/download
        description: >-
          The folder with a C(vVERSION) folder for each release. V(archive) and ROCm use it.
      ollama_docker_image:
        type: str
        description: >-
          The image for V(docker). Unset is C(ollama/ollama:VERSION), with C(-rocm) for ROCm.

      # Server
      ollama_host:
        type: str
        description: >-
          The address and port to listen on. Unset is 127.0.0.1:11434. Any address but loopback
          needs O(ollama_allow_from).
      ollama_allow_from:
        type: raw
        description: >-
          Addresses and networks that may connect. With it the server listens on every interface,
          behind an nftables table that drops everyone else.
      ollama_keep_alive:
        type: raw
        description: >-
          How long an idle model stays loaded, such as V(30m), V(1d) or V(forever). Unset is 5
          minutes, or what was set by hand.
      ollama_max_queue:
        type: raw
        description: Requests that may wait for a slot. Unset is 512, or what was set by hand.
      ollama_sandbox:
        type: raw
        default: auto
        description: >-
          Whether systemd confines the service. V(auto) does, unless the unit also runs commands of
          your own, which the sandbox might break.
      ollama_environment:
        type: dict
        description: >-
          More variables for the server, such as C(HTTPS_PROXY). The engine's tuning, and proxies
          without credentials, go in the drop-in. The rest go in a file that only root can read.

      # Model store
      ollama_registry:
        type: str
        description: The URL of a mirror to use in place of Ollama's registry.
      ollama_models_dir:
        type: str
        description: The store. Unset keeps it where it is. A change moves no files.
      ollama_update_models:
        type: bool
        default: false
        description: Replace a stored tag that has moved in the registry.
      ollama_full_check:
        type: bool
        default: false
        description: Hash every file of the planned models, and not only those that changed.
      ollama_prune_models:
        type: bool
        default: false
        description: >-
          Delete the models that an earlier run deployed and the plan no longer uses, and let Ollama reclaim the
          files that no model uses.
      ollama_remove_models:
        type: bool
        default: false
        description: Make C(uninstall.yml) delete every model in the store.
      ollama_pull_stall_seconds:
        type: int
        default: 120
        description: How long a pull may go without new bytes before it is retried.
      ollama_pull_tries:
        type: int
        default: 5
        description: How many tries in a row may fail without getting any further.
      ollama_volume:
        type: str
        description: A block device for the models, best named under C(/dev/disk/by-id).
      ollama_volume_mount:
        type: str
        default: /mnt/ollama
        description: Where to mount it. The store is its C(models) folder.
      ollama_allow_format:
        type: bool
        default: false
        description: Format the volume if every byte of it is zero.

      # Reaching and rebooting hosts
      ollama_target:
        type: raw
        description: The hosts that the playbooks act on.
      ollama_ignore_variables:
        type: raw
        description: Names of your own variables that look like a misspelling of one of these.
      ollama_keep_release:
        type: raw
        description: Keep a copy of the installed release beside the model store.
      ollama_serial:
        type: raw
        description: >-
          Deploy to this many hosts at a time, such as V(2) or V(25%). The roll stops if a whole
          batch fails.
      ollama_boot_wait_seconds:
        type: int
        default: 300
        description: How long to wait for SSH and the first boot, and again for apt's locks.
      ollama_accept_host_key:
        type: bool
        default: false
        description: Replace a host key that has changed. Give it with C(-e), for one run.
      ollama_allow_reboot:
        type: bool
        default: false
        description: Reboot when a kernel, driver or memory setting needs it, and go on.
      ollama_boot_time_command:
        type: str
        default: cat /proc/sys/kernel/random/boot_id
        description: A command whose output differs after a reboot.

      # Strix Halo
      ollama_gtt_size:
        type: raw
        default: auto
        description: >-
          How much RAM the GPU may map. V(auto) is RAM less 10% or 8 GiB, whichever is more.
      ollama_max_load:
        type: raw
        default: auto
        description: >-
          The largest load (weights, cache and compute) to plan. V(auto) is 85 GiB, since 94 GiB is
          known to hang the kernel.
      ollama_uma_carve_out:
        type: str
        description: >-
          Set the firmware's carve-out, where the kernel offers that: a size or V(minimum).
      ollama_iommu_off:
        type: bool
        default: false
        description: >-
          Boot with C(amd_iommu=off). It disables the NPU, passthrough and USB4's DMA protection.
      ollama_install_hwe_kernel:
        type: bool
        default: false
        description: Install Ubuntu's HWE kernel if the running one is too old.
      ollama_allow_known_issues:
        type: bool
        default: false
        description: >-
          Go on with a kernel, firmware, model or release that is reported to fail on the backend.

      # NVIDIA
      ollama_gpus:
        type: raw
        description: The GPUs to use, by index or UUID. Unset is all.
      ollama_spread:
        type: bool
        description: >-
          Spread every model over all GPUs (C(OLLAMA_SCHED_SPREAD)). Unset does so only when the
          plan needs it.
      ollama_install_driver:
        type: bool
        default: false
        description: Install a driver if there is none or it is too old.
      ollama_driver_branch:
        type: str
        default: 580-server
        description: The branch for that.
      ollama_docker_cgroupfs:
        type: bool
        default: false
        description: >-
          Switch Docker to the cgroupfs driver, so that a systemd reload cannot take the GPU from
          the container.
      ollama_container_toolkit_url:
        type: str
        default: https://nvidia.github.io/libnvidia-container
        description: The NVIDIA Container Toolkit's apt repository.
