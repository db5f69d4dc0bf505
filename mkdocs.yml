site_name: hierwrap
theme: readthedocs
exclude_docs: |
  write_reference.py
  __pycache__/
validation:
  omitted_files: warn
  anchors: warn
nav:
  - Home: index.md
  - Concepts: concepts.md
  - Tutorials:
      - tutorials/first-run.md
      - tutorials/own-environment.md
      - tutorials/tune-planner.md
      - tutorials/events.md
      - tutorials/lora-planner.md
      - tutorials/trl.md
      - tutorials/own-llm.md
      - tutorials/own-executor.md
      - tutorials/pettingzoo-loop.md
      - tutorials/gold-paths.md
      - tutorials/own-text-environment.md
      - tutorials/many-runs.md
      - tutorials/papers.md
  - Guides:
      - guides/wrapping.md
      - guides/subgoal-rewards.md
      - guides/checking.md
      - guides/language-models.md
      - guides/rl-libraries.md
      - guides/text-environments.md
      - guides/runs.md
      - guides/sharing.md
  - Environments:
      - environments/scienceworld.md
      - environments/textcraft.md
      - environments/textworld.md
      - environments/minigrid.md
      - environments/crafter.md
      - environments/foraging.md
      - environments/vmas.md
      - environments/terrain.md
      - environments/starcraft.md
  - Methods:
      - methods/tuning.md
      - methods/events.md
      - methods/multi2.md
      - methods/gold-paths.md
      - methods/text-baselines.md
      - methods/l2m2.md
      - methods/falcon.md
      - methods/executors.md
      - methods/qmix.md
  - Results: results.md
  - Reference:
      - reference/api.md
      - Signatures and settings:
          - Index: reference/generated.md
          - reference/generated/training.md
          - reference/generated/wrappers.md
          - reference/generated/parts.md
          - reference/generated/environments.md
          - reference/generated/models.md
          - reference/generated/executors.md
          - reference/generated/settings.md
      - reference/command-line.md
      - reference/formats.md
      - reference/datasets.md
      - architecture.md
