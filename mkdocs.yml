site_name: hierwrap
theme: readthedocs
validation:
  omitted_files: warn
  anchors: warn
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [build/layout]  # made by `make docs`
          options:
            heading_level: 3
            members: false
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            show_bases: false
            merge_init_into_class: true
            docstring_options: {warnings: false}
nav:
  - Home: index.md
  - Tutorials:
      - tutorials/first-run.md
      - tutorials/pettingzoo-loop.md
      - tutorials/own-environment.md
      - tutorials/own-text-environment.md
      - tutorials/own-llm.md
      - tutorials/tune-planner.md
      - tutorials/lora-planner.md
      - tutorials/own-executor.md
      - tutorials/many-runs.md
      - tutorials/papers.md
  - Environments:
      - environments/scienceworld.md
      - environments/textcraft.md
      - environments/minigrid.md
      - environments/foraging.md
      - environments/vmas.md
      - environments/terrain.md
      - environments/starcraft.md
  - Methods:
      - methods/multi2.md
      - methods/l2m2.md
      - methods/tuning.md
      - methods/executors.md
  - Results: results.md
  - Reference:
      - reference/api.md
      - reference/generated.md
      - reference/command-line.md
      - reference/formats.md
      - reference/datasets.md
      - architecture.md
