site_name: grpo-env
theme:
  name: material
  font: false
  features: [navigation.sections, content.code.copy]
use_directory_urls: false
hooks: [docs/site_hooks.py]
exclude_docs: |
  *.py
  __pycache__/
not_in_nav: source/
validation:
  omitted_files: warn
  anchors: warn
markdown_extensions:
  - tables
  - pymdownx.highlight
  - pymdownx.superfences
nav:
  - Home: index.md
  - Guides:
      - tutorial.md
      - reading-a-run.md
      - code.md
      - terminal.md
      - evals.md
      - aha.md
      - trainers.md
      - scaling.md
      - tools.md
      - training.md
  - Reference:
      - glossary.md
      - plugins.md
      - audit.md
      - environments.md
      - verifiers.md
      - instructions.md
      - replies.md
      - sandbox.md
      - detectors.md
      - algorithm.md
      - runs.md
      - settings.md
      - api.md
      - benchmarks.md
      - CHANGELOG.md
  - For contributors:
      - architecture.md
      - contributing.md
