---
argument_specs:
  main:
    short_description: Prepare an AMD Strix Halo for Ollama
    description:
      - Installs Mesa, and on request the HWE kernel. Raises the GPU's memory limit and job timeout with a GRUB
        drop-in, and on request sets the BIOS carve-out.
      - Reboots if that is allowed. Otherwise it stops the run, unless the plan fits without a reboot.
      - Applies what the C(plan) role decided, and that role documents the variables.
  uninstall:
    short_description: Remove the GRUB drop-in
    description:
      - The GPU's memory limit and job timeout return to the kernel's defaults at the next boot.
