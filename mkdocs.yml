site_name: monster_hep
theme:
  name: material
  font: false
markdown_extensions: [tables, pymdownx.superfences]
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            heading_level: 3
            show_root_heading: true
            show_root_full_path: false
            show_source: false
nav:
  - index.md
  - reconstruct.md
  - ttbar.md
  - estimators.md
  - model-card.md
  - ttbar-card.md
  - coffea.md
  - variations.md
  - cli.md
  - files.md
  - training.md
  - evaluate.md
  - export.md
  - speed.md
  - paper.md
  - simulate.md
  - design.md
  - api.md
