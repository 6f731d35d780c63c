---
argument_specs:
  main:
    short_description: Show what the role ollama would deploy, and change nothing
    description: >-
      Checks the variables, surveys the host, and prints the plan or the reason why there is none.
      It takes the variables that C(ansible-doc -t role ollama_deploy.core.ollama) lists.
