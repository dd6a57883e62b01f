site_name: hrgx
site_description: Bayesian freeze-out fits with the hadron resonance gas
theme: readthedocs
use_directory_urls: false
markdown_extensions: [tables, fenced_code]
validation: {omitted_files: warn, anchors: warn}
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options: {docstring_style: numpy, show_root_heading: true, heading_level: 3, show_source: false}
nav:
  - User guide:
      - index.md
      - your-data.md
      - built-in-data.md
      - models.md
      - fitting.md
      - results.md
      - model-checking.md
      - ratios.md
      - sweeps.md
      - own-model.md
      - command-line.md
      - other-codes.md
  - Reference:
      - reference/api.md
      - reference/gas.md
      - reference/equation-of-state.md
      - reference/statistics.md
      - reference/correlations.md
      - reference/hadron-lists.md
      - reference/data-files.md
      - reference/result-format.md
      - reference/figures.md
      - reference/emulators.md
      - reference/configuration.md
      - reference/limits.md
  - Validation:
      - validation/thermal-fist.md
      - validation/accuracy.md
      - validation/error-bars.md
      - validation/performance.md
      - validation/ratio-paper.md
      - validation/cross-ev-paper.md
      - validation/studies.md
