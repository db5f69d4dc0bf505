site_name: hierwrap
theme: readthedocs
validation:
  omitted_files: warn
  anchors: warn
nav:
  - Home: index.md
  - Tutorials:
      - tutorials/first-run.md
      - tutorials/pettingzoo-loop.md
      - tutorials/own-environment.md
      - tutorials/own-llm.md
      - tutorials/lora-planner.md
      - tutorials/own-executor.md
      - tutorials/many-runs.md
  - Environments:
      - environments/scienceworld.md
      - environments/vmas.md
      - environments/terrain.md
      - environments/starcraft.md
  - Methods:
      - methods/multi2.md
      - methods/l2m2.md
      - methods/executors.md
  - Results:
      - results/index.md
      - results/vmas.md
      - results/terrain.md
      - results/multi2.md
      - results/scienceworld-env.md
      - results/speed.md
  - Reference:
      - reference/api.md
      - reference/command-line.md
      - reference/formats.md
      - reference/datasets.md
      - architecture.md
