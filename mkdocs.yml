site_name: hierwrap
theme: readthedocs
validation:
  omitted_files: warn
  anchors: warn
nav:
  - Home: index.md
